"""How fast the weights of a code fall off."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ._base import as_text, get_axes, sounding_sizes
from ._parts import parts_of


class CoefficientsDisplay:
    """The weights of a code, sorted by size, as a share of the largest.

    This follows figure 7 of Wang, Zhang, Ying and Liu. The curves of several codes are averaged,
    without those of silence. Draw on the same axes again to compare dictionaries. Use
    `from_estimator` to make one from a model.

    Parameters
    ----------
    codes : array-like of shape (n_frames, n_atoms) or (n_atoms,)
        Sparse codes, or one code.
    name : str, default=None
        The curve's entry in the legend. None gives it no entry.

    Attributes
    ----------
    figure_ : matplotlib Figure
        The figure.
    ax_ : matplotlib Axes
        The axes.
    line_ : matplotlib Line2D
        The curve, as far as any code has weights.

    Examples
    --------
    >>> import matplotlib.pyplot as plt
    >>> from sklearn_sparseaudio import CoefficientsDisplay
    >>> display = CoefficientsDisplay([1.0, 0.0, -4.0, 2.0]).plot()
    >>> display.line_.get_ydata().tolist()
    [1.0, 0.5, 0.25]
    >>> plt.close(display.figure_)
    """

    def __init__(self, codes: ArrayLike, *, name: str | None = None) -> None:
        self.codes = codes
        self.name = name

    def plot(self, *, ax: Any = None) -> Self:
        """Draw the plot.

        Parameters
        ----------
        ax : matplotlib Axes, default=None
            None makes a new figure.

        Returns
        -------
        self
            The display.
        """
        sizes = np.sort(sounding_sizes(self.codes), axis=1)[:, ::-1]
        curve = np.trim_zeros((sizes / sizes[:, :1]).mean(axis=0), "b")
        self.ax_ = ax = get_axes(ax, (6, 4))
        (self.line_,) = ax.semilogy(np.arange(1, len(curve) + 1), curve, marker=".", markersize=4)
        if self.name is not None:
            text = as_text(self.name)
            # A legend leaves out labels that start with an underscore.
            self.line_.set_label(f"\N{ZERO WIDTH SPACE}{text}" if text.startswith("_") else text)
            ax.legend(loc="lower left")
        ax.set(xlabel="Rank", ylabel="Weight, as a share of the largest")
        ax.locator_params("x", integer=True)
        ax.grid(True, color="0.92")
        self.figure_ = ax.figure
        return self

    @classmethod
    def from_estimator(
        cls, estimator: Any, X: Any, *, name: str | None = None, ax: Any = None
    ) -> Self:
        """Code with a fitted model, and draw the sorted weights.

        Parameters
        ----------
        estimator : estimator
            A fitted coder, `SparseSourceClassifier` or scikit-learn dictionary learner, or a
            pipeline or search that holds one.
        X : array-like or list of clips
            What `estimator` takes: frames, one frame, or a list of clips.
        name : str, default=None
            The curve's entry in the legend. None gives it no entry.
        ax : matplotlib Axes, default=None
            None makes a new figure.

        Returns
        -------
        CoefficientsDisplay
            The display, drawn. Its weights are for atoms of unit length.
        """
        return cls(parts_of(estimator).codes(X), name=name).plot(ax=ax)
