"""The music, and what `emd`, `KEMDDictionary` and `IHTCoder` are measured against."""

import numpy as np
from scipy.fft import dct
from sklearn.cluster import KMeans
from sklearn.preprocessing import normalize

from sklearn_sparseaudio import Framer

from .common import data_dir


def waveform_frames(paths, frame_length=256):
    """The frames of some recordings that are not silent, in float64."""
    clips = Framer(frame_length=frame_length).fit_transform(sorted(paths))
    frames = np.concatenate(list(clips), dtype=np.float64)
    return frames[frames.any(axis=1)]


def music(part):
    """The frames of "train" or "test"."""
    return waveform_frames((data_dir() / "music" / part).glob("*.wav"))


def dct_atoms(length=256):
    """The orthonormal DCT-II."""
    return dct(np.eye(length), norm="ortho", axis=0)


def spams_omp(frames, atoms, n_nonzero_coefs=64):
    """Sparse codes from SPAMS's OMP on one thread, in the dtype of the frames. Atoms are unit."""
    import spams

    # SPAMS stops at an absolute residual, which audio at its own level reaches too soon.
    gain = 2.0**20
    codes = spams.omp(
        np.asfortranarray(frames.T * gain),
        np.asfortranarray(atoms.T, frames.dtype),
        L=n_nonzero_coefs,
        eps=0.0,
        numThreads=1,
    )
    return codes.T / gain


def pyemd(frames, n_imfs=4):
    """PyEMD's modes with its default settings, in the layout of `emd`."""
    from PyEMD import EMD

    sifter = EMD()
    modes = np.zeros((len(frames), n_imfs + 1, frames.shape[1]))
    for frame, out in zip(frames, modes, strict=True):
        sifter.emd(frame, max_imf=n_imfs)
        imfs, out[-1] = sifter.get_imfs_and_residue()
        out[: len(imfs)] = imfs
    return modes


def kmeans_atoms(modes, counts=(64, 128, 192, 192, 256)):
    """K-EMD atoms from scikit-learn's `KMeans` on the unit modes of each scale."""
    centres = []
    for rows, count in zip(modes.transpose(1, 0, 2), counts, strict=True):
        rows = normalize(rows[rows.any(axis=1)])
        centres.append(KMeans(min(count, len(rows)), random_state=0).fit(rows).cluster_centers_)
    return normalize(np.concatenate(centres))


def pyemd_kmeans(frames):
    """K-EMD atoms from PyEMD followed by `KMeans`."""
    return kmeans_atoms(pyemd(frames))


def ksvd(frames, n_atoms=832, n_nonzero_coefs=64, max_iter=10):
    """Atoms from dictlearn's approximate K-SVD on unit frames, started from some of them."""
    from dictlearn import DictionaryLearning

    frames = normalize(frames)
    learner = DictionaryLearning(
        n_atoms,
        fit_algorithm="aksvd",
        transform_algorithm=lambda X, atoms, **_: spams_omp(X, atoms, n_nonzero_coefs).toarray(),
        n_nonzero_coefs=n_nonzero_coefs,
        max_iter=max_iter,
        dict_init=np.random.default_rng(0).choice(frames, n_atoms, replace=False),
        random_state=0,
    )
    return learner.fit(frames).components_
