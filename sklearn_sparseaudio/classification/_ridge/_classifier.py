"""A classifier for few rows with many features, such as pooled codes."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax
from sklearn.base import ClassifierMixin
from sklearn.utils import check_random_state, gen_batches
from sklearn.utils.validation import check_is_fitted, validate_data

from ...dictionary import merge_classes
from ...utils import (
    FLOATS,
    CachingEstimator,
    check_classes_sound,
    check_integer,
    check_real,
    check_two_classes,
    check_weights,
    class_weights,
    encode_labels,
    validate_rows,
)
from .._judgement import Judgement
from ._centers import Centers, pack
from ._examples import FOREIGN, Examples, gather
from ._held_out import (
    SHARPER,
    HeldOut,
    class_gains,
    doubted,
    familiarity,
    hold_out,
    sample_groups,
    sharpness,
)
from ._regression import BLOCK_ROWS, ExactRidge, SubsetRidge

_MADE_WEIGHT = 0.2  # Of a varied copy or a made-up sound.


class KernelRidgeClassifier(ClassifierMixin, CachingEstimator):
    """Least-squares classifier with a Gaussian kernel, feature weights and probabilities.

    Features are weighted by how well each separates the classes alone, and kernel ridge
    regression then predicts an indicator for each class. Ridge regression gives, at little cost,
    the scores that training rows would get if they were held out. Probabilities are a softmax
    whose sharpness is fitted to those, and they tell how familiar new known sound will be.

    Directly after `ClipEncoder`, it also trains on the encoder's varied copies, windows of long
    clips and made-up sounds of no class, and all rows of one recording are held out together.
    The less familiar a row then is, the more of its probability is spread over all classes.
    Another step between the two leaves it the clips' own rows only.

    The scale of the features matters, as for any kernel method; `ClipEncoder` sets it. A row of
    zeros, which is how `ClipEncoder` reports silence, is left out of training and scores every
    class equally.

    Parameters
    ----------
    alpha : float, default=0.005
        Strength of the ridge penalty.
    gamma : float, default=0.15
        The kernel is ``exp(-gamma * distance**2 / variance)``, where `variance` is the total
        variance of the weighted training rows. Small values make the classifier nearly linear.
    relevance : float, default=0.6
        Each feature is multiplied by its ratio of variance between classes to variance within
        them, raised to this power. 0 leaves the features as they are.
    max_centers : int, default=2000
        With more training rows than this, all are still used, but kernels are centred on a
        random subset only. That bounds the size of the model and keeps `fit` linear in the rows.
    class_weight : "balanced", dict or None, default="balanced"
        A weight for each label. "balanced" gives all classes the same total, so that one with few
        rows is not drowned by the others. None gives every row the same weight.
    random_state : int, RandomState instance or None, default=None
        Chooses that subset, and which rows are held out if there are more than 2,500.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The labels.
    class_weight_ : ndarray of shape (n_classes,)
        The weight of each class's rows.
    known_scores_ : ndarray or None
        The sorted `score_samples` of training rows while they were held out. None if no class had
        a second row, and in models from files of format 1.
    mean_ : ndarray of shape (n_features,)
        The mean training row.
    feature_weights_ : ndarray of shape (n_features,)
        The weights, which include `gamma`.
    centers_ : ndarray of shape (n_centers, n_features)
        Centred and weighted training rows. With 1,000 or more features in float32, each value is
        rounded to one byte, as a multiple of `center_steps_`.
    center_steps_ : ndarray of shape (n_features,) or None
        What 1 stands for in each column of rounded centres.
    center_labels_ : ndarray of shape (n_centers,) or None
        Each centre's index in `classes_`, or -1 for a made-up sound. None in format 1.
    center_weights_, center_groups_, center_plain_ : ndarray of shape (n_centers,)
        The sample weight that each centre stands for, its recording, and whether it is real,
        unchanged sound. `add_classes` trains again from these.
    dual_coef_ : ndarray of shape (n_centers, n_classes)
        Logits per unit of each kernel.
    intercept_ : ndarray of shape (n_classes,)
        Logits far from all centres.
    sharpness_ : float
        Logits per unit of a class's score.
    gains_ : ndarray of shape (n_classes,)
        The factor from each class's predicted indicator to its score: over 1 for weighty classes
        that have few rows.
    n_features_in_ : int
        Features per row.
    feature_names_in_ : ndarray of shape (n_features,)
        Column names, if the rows had any.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn_sparseaudio import KernelRidgeClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> KernelRidgeClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.9
    True
    """

    state_version: ClassVar[int] = 2

    classes_: Annotated[np.ndarray, "classes"]
    class_weight_: Annotated[np.ndarray, "classes"]
    known_scores_: Annotated[np.ndarray, "scores"] | None
    mean_: Annotated[np.ndarray, "features"]
    feature_weights_: Annotated[np.ndarray, "features"]
    centers_: Annotated[np.ndarray, "centers features"]
    center_steps_: Annotated[np.ndarray, "features"] | None
    center_labels_: Annotated[np.ndarray, "centers"] | None
    center_weights_: Annotated[np.ndarray, "centers"]
    center_groups_: Annotated[np.ndarray, "centers"]
    center_plain_: Annotated[np.ndarray, "centers"]
    dual_coef_: Annotated[np.ndarray, "centers classes"]
    intercept_: Annotated[np.ndarray, "classes"]
    sharpness_: float
    gains_: Annotated[np.ndarray, "classes"]

    def __init__(
        self,
        alpha: float = 0.005,
        *,
        gamma: float = 0.15,
        relevance: float = 0.6,
        max_centers: int = 2000,
        class_weight: str | dict[Any, float] | None = "balanced",
        random_state: Any = None,
    ) -> None:
        self.alpha = alpha
        self.gamma = gamma
        self.relevance = relevance
        self.max_centers = max_centers
        self.class_weight = class_weight
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Weight the features, solve the regression and calibrate the probabilities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.
        y : array-like of shape (n_samples,)
            Their labels.
        sample_weight : array-like of shape (n_samples,), default=None
            A weight of 2 counts a row twice, and 0 leaves it out. Copies and windows of a clip
            have its weight.

        Returns
        -------
        self
            The fitted classifier.
        """
        rows, y = validate_data(self, X, y, dtype=FLOATS)
        classes, labels = encode_labels(y, rows)
        weights = check_weights(sample_weight, len(rows))
        check_two_classes(classes)
        check_classes_sound(classes, labels[rows.any(axis=1)])
        examples = gather(rows, labels, weights)
        self._train(classes, examples, _indicators(examples, classes))
        return self

    def add_examples(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Train again, in place, on the centres and these rows of new or known classes.

        :meta private:
        """
        check_is_fitted(self)
        rows, y = validate_data(self, X, y, dtype=self.mean_.dtype, reset=False)
        added, labels = encode_labels(y, rows)
        check_classes_sound(added, labels[rows.any(axis=1)])
        classes = merge_classes(self.classes_, added)
        new = gather(rows, np.searchsorted(classes, added)[labels], np.ones(len(rows)))
        old, targets = self._remembered(classes)
        # Made-up sounds are alike for any classes, so the newest only top up their number.
        spare = np.flatnonzero(new.labels == FOREIGN)[: np.count_nonzero(old.labels == FOREIGN)]
        new = new.where(np.delete(np.arange(len(new)), spare))
        self._train(classes, old + new, np.r_[targets, _indicators(new, classes)])
        return self

    def _remembered(self, classes: np.ndarray) -> tuple[Examples, np.ndarray]:
        """Return the centres as examples, and the targets from which they give this very model.

        With a kernel on every row, those are the indicators. Otherwise they also hold what the
        rows that are gone have taught.
        """
        centers, units = self._centers().floats(), self.sharpness_ * self.gains_
        logits = self._centers().gram() @ self.dual_coef_ + self.intercept_
        labels = self.center_labels_
        if labels is None:
            labels = (logits + self.alpha * self.dual_coef_).argmax(axis=1)
        weights = self._in_regression(
            self.center_weights_ * np.r_[self.class_weight_, 1][labels], self.center_plain_
        )
        columns = np.searchsorted(classes, self.classes_)
        targets = np.zeros((len(centers), len(classes)))
        targets[:, columns] = (logits + (self.alpha / weights)[:, None] * self.dual_coef_) / units
        factors = self.feature_weights_.astype(centers.dtype)
        rows = centers / np.where(factors > 0, factors, 1) + self.mean_
        facts = self.center_weights_, self.center_groups_, self.center_plain_
        return Examples(
            [rows], np.arange(len(rows)), np.r_[columns, FOREIGN][labels], *facts
        ), targets

    def _train(self, classes: np.ndarray, examples: Examples, targets: np.ndarray) -> None:
        check_real(self.alpha, "alpha", 1e-8)
        check_real(self.gamma, "gamma")
        check_real(self.relevance, "relevance", 0, 4)
        check_integer(self.max_centers, "max_centers")
        masses = examples.masses(len(classes))
        self.classes_, self.class_weight_ = classes, self._weigh_classes(classes, masses)
        weights = examples.weights * np.r_[self.class_weight_, 1][examples.labels]
        random, kept = check_random_state(self.random_state), np.flatnonzero(weights)
        tested = sample_groups(examples.where(kept), random)
        order, n_tested = kept[np.argsort(tested, kind="stable")], int(tested.sum())
        examples, targets, weights = examples.where(order), targets[order], weights[order]
        self._weigh_features(examples, weights)
        chosen = examples.spread(self.max_centers, random)
        self._keep_centers(examples, chosen)

        # Made-up sounds teach that, away from the classes, no class is to be expected.
        priors = weights @ targets / weights.sum() * (not self._knows_foreign)
        problem = (
            self._centers().gram(),
            targets - priors,
            self._in_regression(weights, examples.plain),
            self.alpha,
            n_tested,
        )
        ridge: ExactRidge | SubsetRidge
        if len(chosen) == len(examples):
            ridge = ExactRidge(*problem)
        else:
            ridge = SubsetRidge(*problem, lambda rows: self._kernel(examples.rows(rows)))

        self._calibrate(hold_out(ridge, examples, chosen), examples, weights, priors)
        self.dual_coef_ = self.sharpness_ * self.gains_ * ridge.coef
        self.intercept_ = self.sharpness_ * self.gains_ * priors

    def _calibrate(
        self, held: HeldOut, examples: Examples, weights: np.ndarray, priors: np.ndarray
    ) -> None:
        scores, tested = held.predictions + priors, examples.where(held.rows)
        self.gains_ = class_gains(scores, held.fitted + priors, tested.labels, self.class_weight_)
        scores *= self.gains_
        familiar = familiarity(scores, held.nearness)
        self.known_scores_ = np.sort(familiar[tested.plain]) if tested.plain.any() else None
        self.sharpness_ = sharpness(scores, tested.labels, weights[held.rows], tested.plain)
        self.sharpness_ *= SHARPER if self._knows_foreign else 1

    @property
    def _knows_foreign(self) -> bool:
        """Only beside made-up sounds does a low familiarity show that a row is foreign."""
        return self.center_labels_ is not None and FOREIGN in self.center_labels_

    def _in_regression(self, weights: np.ndarray, plain: np.ndarray) -> np.ndarray:
        """Favour real sound, and keep the penalty above the kernel's rounding errors."""
        n_centers = len(self.centers_)
        noise = np.finfo(self.mean_.dtype).eps * max(16 * n_centers**0.5, 2 * n_centers)
        return np.minimum(
            weights * np.where(plain, 1, _MADE_WEIGHT), self.alpha / noise / max(1, self.gamma)
        )

    def _weigh_classes(self, classes: np.ndarray, masses: np.ndarray) -> np.ndarray:
        if isinstance(self.class_weight, str) and self.class_weight == "balanced":
            weights = masses[masses > 0].mean() / np.where(masses > 0, masses, np.inf)
        else:
            weights = class_weights(self.class_weight, classes)
        if np.count_nonzero(weights * masses) < 2:
            raise ValueError("At least two classes must have sound with a weight above zero.")
        return weights

    def _weigh_features(self, examples: Examples, weights: np.ndarray) -> None:
        moments, masses = [], []
        for label in np.setdiff1d(examples.labels, FOREIGN):
            members = np.flatnonzero(examples.labels == label)
            masses.append(weights[members].sum())
            moments.append(_moments(examples, members, weights[members] / masses[-1]))
        shares, (means, variances) = np.array(masses) / sum(masses), np.swapaxes(moments, 0, 1)
        mean, dtype = shares @ means, examples.arrays[0].dtype
        between, within = shares @ (means - mean) ** 2, shares @ variances
        total = between + within
        # The small terms keep one lucky feature from taking over, and a useless one from vanishing.
        ratios = np.ones_like(total)
        np.divide(between + 1e-3 * total, within + 0.1 * total, out=ratios, where=total > 0)
        factors = ratios**self.relevance * (total > (np.finfo(dtype).eps * mean) ** 2)
        variance = factors**2 @ total
        self.mean_ = mean.astype(dtype)
        self.feature_weights_ = factors * np.sqrt(self.gamma / variance if variance else 0)

    def _keep_centers(self, examples: Examples, chosen: np.ndarray) -> None:
        self._reset_cache()
        self.centers_, self.center_steps_ = pack(self._weighted(examples.rows(chosen)))
        kept, n_classes = examples.where(chosen), len(self.classes_)
        shares = kept.masses(n_classes) / np.maximum(examples.masses(n_classes), 1e-300)
        self.center_labels_ = kept.labels
        self.center_weights_ = kept.weights / np.r_[np.where(shares, shares, 1), 1][kept.labels]
        self.center_groups_, self.center_plain_ = kept.groups, kept.plain

    def _centers(self) -> Centers:
        return self._cached("centers", lambda: Centers(self.centers_, self.center_steps_))

    def _weighted(self, rows: np.ndarray) -> np.ndarray:
        weighted = rows - self.mean_
        weighted *= self.feature_weights_.astype(weighted.dtype)
        return weighted

    def _kernel(self, rows: np.ndarray) -> np.ndarray:
        return self._centers().kernel(self._weighted(rows))

    def _scores(self, X: ArrayLike) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the logits, the familiarity, and which rows have sound."""
        check_is_fitted(self)
        rows = validate_rows(self, X, reset=False)
        logits, nearness = np.empty((len(rows), len(self.classes_))), np.empty(len(rows))
        known = True if self.center_labels_ is None else self.center_labels_ != FOREIGN
        for start in range(0, len(rows), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            kernel = self._kernel(rows[block])
            logits[block] = kernel @ self.dual_coef_ + self.intercept_
            nearness[block] = kernel.max(axis=1, where=known, initial=0)
        sounding = np.asarray(rows.any(axis=1))
        logits[~sounding] = 0
        familiar = familiarity(logits / self.sharpness_, nearness)
        return doubted(logits, familiar) if self._knows_foreign else logits, familiar, sounding

    def judge(self, X: ArrayLike) -> Judgement:
        """Return all that can be said of the rows, from one pass.

        :meta private:
        """
        logits, familiar, sounding = self._scores(X)
        probabilities = softmax(logits, axis=1)
        return Judgement(logits.argmax(axis=1), probabilities, familiar, sounding)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Return the logits.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes) or (n_samples,)
            For two classes, the log-odds of the second.
        """
        logits = self._scores(X)[0]
        return logits[:, 1] - logits[:, 0] if len(self.classes_) == 2 else logits

    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        return np.asarray(self.judge(X).probabilities)

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Return the most probable class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels.
        """
        best = self._scores(X)[0].argmax(axis=1)
        return self.classes_[best]

    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Return how familiar each row is: its best score, less the farther it is from any class.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows.

        Returns
        -------
        ndarray of shape (n_samples,)
            About 1 for a typical row of a class, and about 0 for a foreign one and for silence.
        """
        return self._scores(X)[1]

    @classmethod
    def upgrade_state(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Give a model of format 1 the weights and gains that it implicitly had.

        :meta private:
        """
        if "centers_" not in state:
            return state
        n_centers, n_classes = state["dual_coef_"].shape
        return state | {
            "class_weight_": np.ones(n_classes),
            "center_weights_": np.ones(n_centers),
            "center_groups_": np.arange(n_centers),
            "center_plain_": np.ones(n_centers, bool),
            "sharpness_": float(state["intercept_"].sum()),  # The priors sum to 1.
            "gains_": np.ones(n_classes),
        }


def _indicators(examples: Examples, classes: np.ndarray) -> np.ndarray:
    return (examples.labels[:, np.newaxis] == np.arange(len(classes))).astype(float)


def _moments(examples: Examples, members: np.ndarray, shares: np.ndarray) -> list[np.ndarray]:
    """Return the weighted mean and variance of some rows."""
    origin = examples.rows(members[:1])[0]  # Differences from a row keep the precision.
    first, second = np.zeros((2, len(origin)))
    for block in gen_batches(len(members), BLOCK_ROWS):
        offsets = examples.rows(members[block]) - origin
        first += shares[block].astype(origin.dtype) @ offsets
        second += shares[block].astype(origin.dtype) @ np.square(offsets, out=offsets)
    return [origin + first, np.maximum(second - first**2, 0)]
