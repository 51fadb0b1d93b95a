"""Every public estimator, function and command beside its peer, over sizes, rates and classes.

The audio is `speech`, `long`, `music` and `esc10`, with one recording for each class. A peer is
timed once, and a slow one on a part of the rows, from which its time is scaled up.
"""

import argparse
import io
import tempfile
import tracemalloc
import warnings
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain
from pathlib import Path

import librosa
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import skops.io
import soundfile
from numpy.lib.stride_tricks import sliding_window_view
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline

import sklearn_sparseaudio as sa

from . import peers
from .common import COMMAND, best_time, in_new_process, print_table
from .recordings import files

SECONDS = 4  # Of each class's recording: all but the last train.
MFCC_SCRIPT = """
import sys, librosa
from pathlib import Path
from sklearn.model_selection import cross_val_score
from benchmarks.peers import clip_mfccs, svm
paths = librosa.util.find_files(sys.argv[2])
X, y = clip_mfccs(paths), [Path(path).parent.name for path in paths]
cross_val_score(svm(), X, y, cv=4) if sys.argv[1] == "evaluate" else svm().fit(X, y).predict(X)
"""


@dataclass
class Case:
    """The inputs of one column. `size` is in frames; the audio and the clips grow with it."""

    size: int = 2000
    sr: int = 16_000
    n_classes: int = 12
    dtype: type = np.float32

    @cached_property
    def sources(self):
        paths = chain(files("speech"), files("long"), files("music"), files("esc10")[::3])
        waveforms = (sa.read_clip(path, self.sr)[: SECONDS * self.sr] for path in paths)
        full = (w for w in waveforms if len(w) == SECONDS * self.sr and np.mean(w != 0) > 0.8)
        return np.array([next(full) for _ in range(self.n_classes)], self.dtype)

    @cached_property
    def training(self):
        """Clips of one second, and their labels."""
        clips = self.sources[:, : -self.sr].reshape(-1, self.sr)
        return [(clip, self.sr) for clip in clips], np.arange(len(clips)) // (SECONDS - 1)

    @cached_property
    def audio(self):
        length = round((0.06 + 0.015 * (self.size - 1)) * self.sr)
        return np.resize(self.sources[:, -self.sr :], length)

    @cached_property
    def clips(self):
        return [(c, self.sr) for c in np.array_split(self.audio, max(1, self.size // 66))]

    @cached_property
    def stft(self):
        return sa.MagnitudeSTFT(self.sr).fit([self.audio])

    @cached_property
    def spectra(self):
        return self.stft.transform([self.audio])[0].astype(self.dtype)

    @cached_property
    def labels(self):
        return np.arange(len(self.spectra)) * self.n_classes // len(self.spectra)

    @cached_property
    def waves(self):
        return np.resize(self.sources, (self.size, 256))

    @cached_property
    def frames(self):
        frames = sa.SparseSourceClassifier(sa.CosineThresholdDictionary(), random_state=0)
        model = make_pipeline(self.stft, sa.ClipClassifier(frames, top_db=None))
        return model.fit(*self.training)

    @cached_property
    def pooled(self):
        return recipe().fit(*self.training)

    @cached_property
    def iht(self):
        train = self.sources[:, : -self.sr].ravel()
        frames = np.resize(train, (min(4000, len(train) // 64), 256))
        return sa.IHTCoder(sa.KEMDDictionary(random_state=0)).fit(frames)

    @property
    def classifier(self):
        return self.frames[1].estimator_

    def librosa_stft(self):
        lengths = {"n_fft": self.stft.frame_length_, "hop_length": self.stft.hop_length_}
        return librosa.stft(self.audio, center=False, **lengths)

    def mu200_sdr(self, rows):
        return peers.mu200_sdr(rows, self.classifier.components_, self.classifier.atom_classes_)

    def mu200(self, rows):
        return peers.mu200(rows, self.classifier.components_)


def recipe():
    return sa.make_sound_classifier(random_state=0).set_params(patches__cache=False)


def seconds(function):
    function()  # Compiles, and fills the inputs.
    first, _ = best_time(function, 1)
    return min(first, best_time(function, int(np.clip(0.2 / first, 1, 50)))[0])


def scaled(function, rows, limit):
    """A peer that is timed on evenly spaced rows."""
    sample = rows[:: -(-len(rows) // limit)]
    return lambda: function(sample), len(rows) / len(sample)


def mel_patches(case):
    length = round(0.024 * case.sr)
    power = librosa.feature.melspectrogram(
        y=case.audio, sr=case.sr, n_fft=length, hop_length=length // 2, n_mels=64
    )
    decibels = librosa.util.fix_length(librosa.power_to_db(power), size=max(16, power.shape[1]))
    return sliding_window_view(decibels[:, ::2], (16, 8))[::4, ::2]


def stream(case):
    live = sa.StreamClassifier(case.frames)
    return [live.push(block) for block in np.array_split(case.audio, case.size)], live.flush()


def plot(make):
    make().figure_.savefig(io.BytesIO(), format="png")
    plt.close("all")


def frame_jobs(c):
    """Yield a name, our call, the peer's name and the peer's call."""
    clips, stft = [c.audio], lambda: np.abs(c.librosa_stft())
    yield "MagnitudeSTFT", lambda: c.stft.transform(clips)[0], "librosa", stft
    framer, patches = sa.Framer(c.sr).fit(clips), sa.MelPatches(c.sr).fit(clips)
    cut = partial(librosa.util.frame, c.audio, frame_length=256, hop_length=256, axis=0)
    yield "Framer", lambda: framer.transform(clips)[0], "librosa", lambda: cut().copy()
    yield "MelPatches", lambda: patches.transform(clips)[0], "librosa", partial(mel_patches, c)
    yield "emd", partial(sa.emd, c.waves), "PyEMD", scaled(peers.pyemd, c.waves, 100)
    coder = partial(c.classifier.coder_.transform, c.spectra)
    yield "ASNACoder", coder, "MU-200", scaled(c.mu200, c.spectra, 100)
    omp = scaled(partial(peers.spams_omp, atoms=c.iht.components_), c.waves, 2000)
    yield "IHTCoder", partial(c.iht.transform, c.waves), "SPAMS OMP", omp
    mu = scaled(c.mu200_sdr, c.spectra, 100)
    for rule, peer in ("sdr", mu), ("kl", mu), ("nnz", scaled(c.mu200, c.spectra, 100)):
        predict = partial(c.classifier.set_params(rule=rule).predict, c.spectra)
        yield f"predict, {rule}", predict, "MU-200", peer
    c.classifier.set_params(rule="sdr")
    X, y, _ = sa.stack_frames(c.stft.transform(c.training[0]), c.training[1])
    svm = peers.svm().fit(peers.frame_mfccs(X, c.sr), y)
    predict = partial(c.classifier.predict, c.spectra)
    yield (
        "predict, sdr",
        predict,
        "MFCC + SVM",
        lambda: svm.predict(peers.frame_mfccs(c.spectra, c.sr)),
    )
    yield "predict_sequence", partial(c.classifier.predict_sequence, c.spectra, 14), "MU-200", mu
    yield "ClipClassifier.predict", partial(c.frames.predict, c.clips), "MU-200", mu
    yield "segment", partial(sa.segment, c.frames, c.audio), "MU-200", mu
    yield "StreamClassifier", partial(stream, c), "MU-200", mu
    pair = c.classifier.components_[c.classifier.atom_classes_ < 2]
    split = partial(sa.separate, c.frames, c.audio, sources=[0, 1])
    yield "separate", split, "MU-200", scaled(partial(peers.mu200, atoms=pair), c.spectra, 300)
    by_clip = peers.svm().fit(peers.clip_mfccs(c.training[0]), c.training[1])
    predict = partial(c.pooled.predict, c.clips)
    yield (
        "pooled predict",
        predict,
        "MFCC + SVM",
        lambda: by_clip.predict(peers.clip_mfccs(c.clips)),
    )
    yield "snr", partial(sa.snr, c.waves, c.waves / 2), "", None
    yield "epsilon_sparsity", partial(sa.epsilon_sparsity, c.waves, 0.2), "", None


def fitting_jobs(c):
    X, y, waves = c.spectra, c.labels, c.waves
    yield "CosineThresholdDictionary", lambda: sa.CosineThresholdDictionary().fit(X, y), "", None
    frames = sa.SparseSourceClassifier(sa.CosineThresholdDictionary())
    features = partial(peers.frame_mfccs, X, c.sr)
    yield (
        "SparseSourceClassifier",
        lambda: frames.fit(X, y),
        "MFCC + SVM",
        lambda: peers.svm().fit(features(), y),
    )
    peer = scaled(peers.pyemd_kmeans, waves, 2000)
    yield "KEMDDictionary", lambda: sa.KEMDDictionary().fit(waves), "PyEMD + KMeans", peer
    yield "FourierDictionary", lambda: sa.FourierDictionary().fit(waves), "", None
    kmeans = sa.KMeansDictionary(96)
    yield "KMeansDictionary", lambda: kmeans.fit(waves), "KMeans", lambda: KMeans(96).fit(waves)
    per_class = sa.PerClassDictionary(sa.KMeansDictionary(8))
    yield "PerClassDictionary", lambda: per_class.fit(X, y), "", None
    pca = PCA(32, whiten=True)
    yield "Whitener", lambda: sa.Whitener().fit(waves), "PCA", lambda: pca.fit(waves)
    labels = np.arange(len(c.clips)) % c.n_classes
    rows, ridge = c.pooled[:-1].transform(c.clips), sa.KernelRidgeClassifier()
    yield (
        "KernelRidgeClassifier",
        lambda: ridge.fit(rows, labels),
        "SVC",
        lambda: peers.svm().fit(rows, labels),
    )
    yield (
        "make_sound_classifier",
        lambda: recipe().fit(c.clips, labels),
        "MFCC + SVM",
        lambda: peers.svm().fit(peers.clip_mfccs(c.clips), labels),
    )
    splits = [lambda cv=cv: list(cv.split(X, y)) for cv in (sa.BlockedKFold(), StratifiedKFold())]
    yield "BlockedKFold", splits[0], "StratifiedKFold", splits[1]
    arrays = list(c.stft.transform(c.clips))
    yield (
        "stack_frames",
        partial(sa.stack_frames, arrays, labels),
        "numpy",
        partial(np.vstack, arrays),
    )


def other_jobs(c, folder):
    saved, plain, esc10 = (
        folder / "saved.skops",
        folder / "plain.skops",
        files("esc10")[0].parents[1],
    )
    yield (
        "save_model",
        partial(sa.save_model, c.frames, saved),
        "skops",
        partial(skops.io.dump, c.frames, plain),
    )
    trusted = skops.io.get_untrusted_types(file=plain)
    yield (
        "load_model",
        partial(sa.load_model, saved),
        "skops",
        partial(skops.io.load, plain, trusted),
    )
    yield (
        "load_folder",
        partial(sa.load_folder, esc10),
        "librosa",
        partial(librosa.util.find_files, esc10),
    )
    listed, path = esc10 / "meta.csv", files("esc10")[0]
    yield (
        "load_label_list",
        partial(sa.load_label_list, listed),
        "pandas",
        partial(pd.read_csv, listed),
    )
    yield (
        "read_clip",
        partial(sa.read_clip, path, c.sr),
        "librosa",
        partial(librosa.load, path, sr=c.sr),
    )
    yield "make_sources", sa.make_sources, "", None
    grid = {"params": [{"T_i": a, "T_I": b} for a in (0.9, 1) for b in (0.9, 1)]}
    for make, *arguments in (
        (sa.AtomsDisplay.from_estimator, c.frames),
        (sa.SourceWeightsDisplay.from_estimator, c.frames, c.clips[:1]),
        (sa.ThresholdGridDisplay.from_cv_results, grid | {"mean_test_score": np.arange(4) / 4}),
        (sa.CoefficientsDisplay.from_estimator, c.iht, c.waves),
        (sa.IMFDisplay.from_frame, c.waves[0]),
        (sa.TimelineDisplay.from_estimator, c.frames, c.audio),
    ):
        yield make.__self__.__name__, partial(plot, partial(make, *arguments)), "", None


def cell(ours, peer):
    elapsed = seconds(ours)
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    text = f"{float(f'{1000 * elapsed:.2g}'):,g} / {peak:.0f}"
    if peer is None:
        return text
    function, factor = peer if isinstance(peer, tuple) else (peer, 1)
    theirs = best_time(function, 1)[0]
    theirs = factor * (theirs if theirs > 2 else min(theirs, seconds(function)))
    return f"{text} / {float(f'{theirs / elapsed:.2g}'):,g}x"


def print_jobs(title, jobs, cases):
    rows = {}
    for case in cases.values():
        for name, ours, peer_name, peer in jobs(case):
            rows.setdefault((name, peer_name), []).append(cell(ours, peer))
    print_table(
        f"{title}: ms / peak MB of arrays / times as fast as the peer",
        ["job", "peer", *cases],
        [[*names, *cells] for names, cells in rows.items()],
    )


def print_commands(cases, folder):
    rows = {}
    for number, case in enumerate(cases.values()):
        (here := folder / str(number)).mkdir()
        data, recording, model = here / "data", here / "mix.wav", here / "model.skops"
        soundfile.write(recording, case.audio, case.sr)
        for index in range(max(4, case.size // 500) * case.n_classes):
            take, label = divmod(index, case.n_classes)
            (data / str(label)).mkdir(parents=True, exist_ok=True)
            clip = np.roll(case.sources[label], take * (case.sr + 1))[: case.sr]
            soundfile.write(data / str(label) / f"{take}.wav", clip, case.sr)
        for name, arguments, has_peer in (
            ("evaluate", [data], True),
            ("train", [data, "-o", model], True),
            ("classify", [model, data], True),
            ("train --method frames", [data, "-o", model, "--force"], False),
            ("segment", [model, recording], False),
            ("separate", [model, recording, "-o", here, "-s", 0, "-s", 1], False),
        ):
            elapsed, peak = in_new_process(COMMAND, *name.split(), *arguments, "-j", 1)
            text = f"{elapsed:.1f} / {peak:.0f}"
            if has_peer:
                text += f" / {in_new_process(MFCC_SCRIPT, name, data)[0] / elapsed:.1f}x"
            rows.setdefault(name, []).append(text)
    print_table(
        "Commands: seconds / peak MB of the process / times as fast as a script of MFCC + SVM",
        ["command", *cases],
        [[name, *cells] for name, cells in rows.items()],
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="only the typical job")
    options = parser.parse_args()
    warnings.simplefilter("ignore", UserWarning)  # Small inputs cap the atoms.
    plt.switch_backend("agg")

    typical = Case()
    changes = {
        "1 frame": {"size": 1},
        "10 times": {"size": 20_000},
        "8 kHz": {"sr": 8000},
        "44.1 kHz": {"sr": 44_100},
        "2 classes": {"n_classes": 2},
        "50 classes": {"n_classes": 50},
        "float64": {"dtype": np.float64},
    }
    cases = {"typical": typical}
    cases |= {name: replace(typical, **c) for name, c in changes.items() if not options.quick}
    print(f"Typical: {typical.size:,} frames (30 s) at 16 kHz, 12 classes, float32.\n")
    print_jobs("Transforming and predicting", frame_jobs, cases)
    learnable = {name: case for name, case in cases.items() if case.size > 1}
    print_jobs("Fitting", fitting_jobs, learnable)
    with tempfile.TemporaryDirectory() as folder:
        print_jobs(
            "Files and plots", partial(other_jobs, folder=Path(folder)), {"typical": typical}
        )
        print_commands({n: c for n, c in cases.items() if c.dtype is np.float32}, Path(folder))


if __name__ == "__main__":
    main()
