"""What the package is measured against: other libraries, called as their users would."""

import warnings

import librosa
import numpy as np
from scipy.fft import dct
from sklearn.cluster import KMeans
from sklearn.decomposition import non_negative_factorization
from sklearn.exceptions import ConvergenceWarning
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import SVC


def mu200(frames, atoms):
    """KL codes from 200 of scikit-learn's multiplicative updates, in the dtype of the frames."""
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return non_negative_factorization(
            frames,
            H=atoms.astype(frames.dtype),
            update_H=False,
            beta_loss="kullback-leibler",
            solver="mu",
            max_iter=200,
            tol=0,
        )[0]


def mu200_sdr(frames, atoms, atom_classes):
    """The labels of the SDR rule, from MU-200 on the atoms of each class."""
    classes = np.unique(atom_classes)
    owns = [atoms[atom_classes == label] for label in classes]
    errors = [np.linalg.norm(frames - mu200(frames, own) @ own, axis=1) for own in owns]
    return classes[np.argmin(errors, axis=0)]


def svm():
    """An RBF SVM on standardised features."""
    return make_pipeline(StandardScaler(), SVC(C=10))


def frame_mfccs(spectra, sr):
    """librosa's 20 MFCCs for each magnitude spectrum."""
    mels = librosa.feature.melspectrogram(S=spectra.T**2, sr=sr, n_mels=64)
    return librosa.feature.mfcc(S=librosa.power_to_db(mels, top_db=None)).T


def clip_mfccs(clips):
    """For each path or (waveform, sr): the means of 20 MFCCs, their spread and their changes'."""
    rows = []
    for clip in clips:
        waveform, sr = clip if isinstance(clip, tuple) else librosa.load(clip, sr=None)
        mfccs = librosa.feature.mfcc(y=waveform, sr=sr)
        rows.append(
            np.r_[
                mfccs.mean(axis=1),
                mfccs.std(axis=1),
                np.diff(mfccs, prepend=mfccs[:, :1]).std(axis=1),
            ]
        )
    return np.array(rows)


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
