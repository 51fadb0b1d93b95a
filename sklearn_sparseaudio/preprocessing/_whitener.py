"""Decorrelating frames before a dictionary is learned from them."""

from typing import Annotated, Any, Self

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from .._kernels.tiles import Projection
from ..utils import check_integer, check_real, validate_frames


class Whitener(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Project frames on their principal axes, and give the axes nearly equal variance.

    Neighbouring values in a patch are so alike that, without this, most atoms describe its level
    and tilt. Unlike ``PCA(whiten=True)``, it does not amplify axes that hold almost nothing, and
    it accepts fewer frames than components.

    Parameters
    ----------
    n_components : int, default=32
        Axes to keep. Frames with fewer features keep them all.
    regularization : float, default=0.1
        Added to the variance of each axis before dividing by its root, as a fraction of the mean
        variance of the axes that are kept. Larger values whiten less.
    saturation : float, default=None
        If given, each result ``z`` is divided by ``sqrt(mean(z**2) + saturation)``. Then the shape
        of a patch counts for more than its contrast, which noise and echoes lower. Smaller values
        saturate sooner.

    Attributes
    ----------
    mean_ : ndarray of shape (n_features,)
        The mean frame.
    projection_ : ndarray of shape (n_features, n_components)
        The scaled axes, strongest first.
    n_features_in_ : int
        Values per frame.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if the frames had any.

    References
    ----------
    .. [1] A. Coates and A. Y. Ng, "Learning feature representations with k-means", in Neural
       Networks: Tricks of the Trade, 2012. https://doi.org/10.1007/978-3-642-35289-8_30

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_sparseaudio import Whitener
    >>> X = np.random.default_rng(0).normal(size=(500, 3)) * [100, 10, 1]
    >>> Whitener(2, regularization=0).fit_transform(X).std(axis=0).round(3)
    array([1., 1.])
    """

    mean_: Annotated[np.ndarray, "features"]
    projection_: Annotated[np.ndarray, "features components"]

    def __init__(
        self,
        n_components: int = 32,
        *,
        regularization: float = 0.1,
        saturation: float | None = None,
    ) -> None:
        self.n_components = n_components
        self.regularization = regularization
        self.saturation = saturation

    def fit(self, X: ArrayLike, y: Any = None) -> Self:
        """Find the axes and their variances.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames.
        y : None
            Ignored.

        Returns
        -------
        self
            The fitted transformer.
        """
        check_integer(self.n_components, "n_components")
        check_real(self.regularization, "regularization")
        if self.saturation is not None:
            check_real(self.saturation, "saturation", 1e-12)
        frames = validate_frames(self, X, reset=True)
        n_frames, n_features = frames.shape
        self.mean_ = frames.mean(axis=0, dtype=np.float64).astype(frames.dtype)
        centred = frames - self.mean_
        covariance = (centred.T @ centred).astype(np.float64) / n_frames
        first = max(0, n_features - self.n_components)
        variances, axes = scipy.linalg.eigh(covariance, subset_by_index=(first, n_features - 1))
        # An axis without variance is arbitrary, so it is left at zero.
        real = variances > variances[-1] * np.sqrt(n_features) * np.finfo(frames.dtype).eps
        gains = np.zeros_like(variances)
        gains[real] = (variances[real] + self.regularization * variances.mean()) ** -0.5
        gains *= np.sign(axes[np.abs(axes).argmax(axis=0), np.arange(len(gains))])
        self.projection_ = np.ascontiguousarray((axes * gains)[:, ::-1], frames.dtype)
        return self

    def transform(self, X: ArrayLike) -> np.ndarray:
        """Whiten frames.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames.

        Returns
        -------
        ndarray of shape (n_frames, n_components)
            Their coordinates on the scaled axes.
        """
        check_is_fitted(self)
        return self.project(validate_frames(self, X, reset=False))

    def project(self, frames: np.ndarray) -> np.ndarray:
        """Transform frames that are known to be valid, into a plain array.

        :meta private:
        """
        return np.ascontiguousarray(self.linear_map(frames.dtype)(frames[:, np.newaxis])[:, 0])

    def linear_map(self, dtype: Any) -> Projection:
        """Return what `transform` does to frames of this dtype.

        :meta private:
        """
        return Projection.of(self.projection_, dtype, self.mean_, float(self.saturation or 0))

    @property
    def _n_features_out(self) -> int:
        return self.projection_.shape[1]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags
