"""Tables I and III of the K-EMD paper, and SNR against the number of coefficients.

Dictionaries are fitted on music/train and scored on the frames of music/test that are not silent.
"""

import argparse
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from sklearn_sparseaudio import FourierDictionary, IHTCoder, KEMDDictionary, epsilon_sparsity, snr

from .common import print_table
from .peers import dct_atoms, ksvd, spams_omp
from .recordings import music

SIZES = [8, 16, 24, 32, 48, 64]
FRACTIONS = [0.2, 0.3, 0.4, 0.5]
PUBLISHED_SPARSITY = {"K-SVD": [66, 27, 15, 8], "K-EMD": [64, 17, 6, 5]}
PUBLISHED_SNR = {"K-SVD": 34.09, "K-EMD": 41.22}
TARGETS = {
    "K-EMD": "30.5, and OMP's",
    "refined K-EMD": "the DCT's; aim 35.1",
    "Fourier": "39.5; aim 41.2",
}


def fit_dictionaries(train, ksvd_iterations):
    return {
        "K-EMD": KEMDDictionary(random_state=0).fit(train).components_,
        "refined K-EMD": KEMDDictionary(n_refinements=20, random_state=0).fit(train).components_,
        "K-SVD": ksvd(train, max_iter=ksvd_iterations),
        "DCT": dct_atoms(),
        "Fourier": FourierDictionary().fit(train).components_,
    }


def iht_snr(atoms, frames, **options):
    return IHTCoder(atoms, **options).fit(frames).score(frames)


def print_sparsity(dictionaries, test):
    rows = []
    for name, atoms in dictionaries.items():
        codes = IHTCoder(atoms).fit_transform(test)
        rows.append([name, *(f"{epsilon_sparsity(codes, f).mean():.1f}" for f in FRACTIONS)])
        if name in PUBLISHED_SPARSITY:
            rows.append([f"{name}, as published", *PUBLISHED_SPARSITY[name]])
    print_table(
        "Table I: weights that reach a share of the largest; mean over codes of 64",
        ["dictionary", *(f"{f:.0%}" for f in FRACTIONS)],
        rows,
    )


def print_snr(dictionaries, test, curves):
    rows = []
    for name, atoms in dictionaries.items():
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            textbook = iht_snr(atoms, test[::4], algorithm="textbook")
        omp = snr(test, spams_omp(test, atoms) @ atoms).mean()
        figures = [f"{figure:.2f}" for figure in (curves[name][-1], omp, textbook)]
        rows.append([name, *figures, PUBLISHED_SNR.get(name, ""), TARGETS.get(name, "")])
    print_table(
        "Table III: mean frame SNR in dB with 64 coefficients (textbook IHT: every fourth frame)",
        ["dictionary", "IHTCoder", "SPAMS OMP", "textbook IHT", "published", "IHTCoder's target"],
        rows,
    )
    lead = curves["K-EMD"][-1] - curves["K-SVD"][-1]
    published = PUBLISHED_SNR["K-EMD"] - PUBLISHED_SNR["K-SVD"]
    print(f"K-EMD's lead over K-SVD: {lead:.2f} dB (published: {published:.2f} dB)\n")


def plot(curves, path):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 4.2), layout="constrained")
    axes = figure.subplots()
    for (name, curve), marker in zip(curves.items(), "osv^D", strict=True):
        axes.plot(SIZES, curve, marker=marker, label=name)
    axes.set(xlabel="Coefficients per frame of 256 samples", ylabel="Mean frame SNR (dB)")
    axes.set_xticks(SIZES)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--plot", default="kemd_snr.png", help="where to save the plot")
    parser.add_argument("--ksvd-iterations", type=int, default=10)
    options = parser.parse_args()

    test = music("test")
    dictionaries = fit_dictionaries(music("train"), options.ksvd_iterations)
    curves = {
        name: np.array([iht_snr(atoms, test, n_nonzero_coefs=n) for n in SIZES])
        for name, atoms in dictionaries.items()
    }
    print_sparsity(dictionaries, test)
    print_snr(dictionaries, test, curves)
    print_table(
        "Mean frame SNR in dB from IHTCoder, by number of coefficients",
        ["dictionary", *map(str, SIZES)],
        [[name, *(f"{figure:.1f}" for figure in curve)] for name, curve in curves.items()],
    )
    plot(curves, options.plot)
    print(f"Saved {options.plot}")


if __name__ == "__main__":
    main()
