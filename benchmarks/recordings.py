"""The real recordings, as the frames that several benchmarks need."""

import numpy as np

from sklearn_sparseaudio import (
    BlockedKFold,
    Framer,
    MagnitudeSTFT,
    load_folder,
    stack_frames,
)

from .common import data_dir


def files(folder):
    """The recordings anywhere under a subfolder of the data."""
    return sorted(p for p in (data_dir() / folder).rglob("*") if p.suffix in (".wav", ".ogg"))


def sources12(**options):
    """The spectra of the twelve sources, and their labels."""
    data = load_folder(data_dir() / "sources12")
    return stack_frames(MagnitudeSTFT(**options).fit_transform(data.clips), data.target)[:2]


def first_fold(X, y):
    """The training frames and labels, then the test ones, of the first blocked fold."""
    train, test = next(BlockedKFold().split(X, y))
    return X[train], y[train], X[test], y[test]


def sounding(transformer, paths):
    """The frames of some recordings that are not silent."""
    frames = np.concatenate(list(transformer.fit_transform(paths)))
    return frames[frames.any(axis=1)]


def waveform_frames(paths):
    """Frames of 256 samples that are not silent, in float64."""
    return sounding(Framer(), paths).astype(np.float64)


def music(part):
    """The waveform frames of "train" or "test"."""
    return waveform_frames(files(f"music/{part}"))
