"""Telling which source made a frame, from how the sources' atoms code it."""

from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, clone
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.validation import check_is_fitted

from ..coding import ASNACoder, BaseCoder
from ..dictionary import merge_classes, sounding_rows_by_class
from ..utils import (
    CachingEstimator,
    Carrier,
    atoms_of,
    call_with_notices,
    check_integer,
    check_two_classes,
    check_weights,
    class_weights,
    encode_labels,
    map_rows,
    merged_warnings,
    receive,
    rows_by_weight,
    snapshot,
)
from ._atoms import extend_class_dictionary, fit_class_dictionary, match_atoms_to_classes
from ._calibration import SILENT_FAMILIARITY, Calibration
from ._decision import MovingSum
from ._distortion import DistortionRule
from ._likelihood import LikelihoodRule, fit_autocovariance
from ._mixture import Mixture
from ._rules import DISTORTION_RULES, WEIGHT_RULES, Rule, WeightRule, check_rule
from ._sample import Sample
from ._scorer import Scorer


class SparseSourceClassifier(ClassifierMixin, CachingEstimator):
    """Classify frames by coding them against the atoms of each source.

    The rules "sdr", "nnz" and "sw" are those of Girish et al.

    Parameters
    ----------
    dictionary : estimator or None, default=None
        An estimator that has `components_` once a clone of it is fitted. If it has no
        `atom_classes_`, one clone is fitted for each class. Wrap a fitted one in
        `~sklearn.frozen.FrozenEstimator` to keep its atoms; those of classes that are not in ``y``
        are left out. None takes the dictionary from the steps before this one in a pipeline.
    coder : ASNACoder, IHTCoder or None, default=None
        A coder without a dictionary of its own. None takes the coder from the step before, or else
        is ``ASNACoder()``.
    rule : {"auto", "sdr", "nnz", "sw", "kl", "likelihood"}, default="auto"
        The score of a class. It may be changed after fitting, except to "likelihood".

        - "auto": "likelihood" with `KEMDDictionary`, and otherwise "sdr".
        - "sdr": the signal-to-distortion ratio, in dB, of the code on that class's atoms.
        - "kl": ``-10 log10(KL / sum(frame))`` of the same code, which is what ASNA minimises.
          It needs `ASNACoder`.
        - "nnz": the number of the class's atoms in one code on all atoms. A term below 1e-7 gives
          ties to the larger "sw".
        - "sw": the sum of the class's absolute weights in that code, for atoms of unit length.
        - "likelihood": for waveforms, how likely the frame is as a sum of the class's atoms with
          Gaussian weights, in dB per sample over white noise. It needs `IHTCoder`.

        Decibels are capped at 100. Silence scores 0 for every class.
    joint_iter : int or None, default=1
        The Newton steps of `ASNACoder` on the code that "nnz" and "sw" read. One step from the
        atoms that are closest to the frame keeps to few classes. None solves to the coder's `tol`,
        which spreads the weights over all classes, and is slower and far less accurate.
    class_weight : dict, "balanced" or None, default=None
        The odds of a class are multiplied by its weight, through a shift of its scores. Classes
        count alike however many frames they have, so "balanced" is the same as None.
    n_jobs : int, default=None
        The number of threads, or of workers under `joblib.parallel_config`. -1 uses all. None
        takes the coder's.
    random_state : int, RandomState instance or None, default=None
        Passed to `dictionary` if its own is None.
    verbose : int, default=0
        Whether to show progress bars.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    dictionary_ : estimator
        The fitted dictionary. A `PerClassDictionary` holds the clones of one without labels.
    components_ : ndarray of shape (n_atoms, n_features)
        The atoms in use, in the order of `classes_`.
    atom_classes_ : ndarray of shape (n_atoms,)
        The label of each of them.
    coder_ : estimator
        The coder, fitted on all those atoms.
    n_iter_ : int
        The steps taken to code one training frame.
    n_frames_seen_ : ndarray of shape (n_classes,)
        How many training frames of each class were not silent.
    autocovariances_ : ndarray of shape (n_classes, n_lags) or None
        What "likelihood" knows of each class.
    sample_frames_ : ndarray of shape (n_kept, n_features)
        Up to 32 training frames of each class, on which a rule is calibrated when it is first asked
        for probabilities or familiarity.
    sample_classes_, sample_positions_ : ndarray of shape (n_kept,)
        Their labels, and their places among the frames of their classes.
    atom_positions_ : ndarray of shape (n_atoms,) or None
        The same places for atoms that are training frames.
    n_features_in_ : int
        The number of columns of the input.

    References
    ----------
    K. V. V. Girish, T. V. Ananthapadmanabha and A. G. Ramakrishnan, "A dictionary learning and
    source recovery based approach to classify diverse audio sources".

    Examples
    --------
    >>> from sklearn_sparseaudio import (
    ...     CosineThresholdDictionary, MagnitudeSTFT, SparseSourceClassifier, make_sources,
    ...     stack_frames)
    >>> sources = make_sources(random_state=0)
    >>> X, y, groups = stack_frames(MagnitudeSTFT().fit_transform(sources.clips), sources.target)
    >>> train = groups % 2 == 0
    >>> classifier = SparseSourceClassifier(CosineThresholdDictionary(), random_state=0)
    >>> classifier.fit(X[train], y[train]).score(X[~train], y[~train]) > 0.8
    True
    """

    state_version: ClassVar[int] = 2

    classes_: Annotated[np.ndarray, "classes"]
    dictionary_: Any
    coder_: Any
    atom_classes_: Annotated[np.ndarray, "atoms"]
    atom_positions_: Annotated[np.ndarray | None, "atoms"]
    n_iter_: int
    n_frames_seen_: Annotated[np.ndarray, "classes"]
    autocovariances_: Annotated[np.ndarray | None, "classes lags"]
    sample_frames_: Annotated[np.ndarray, "kept features"]
    sample_classes_: Annotated[np.ndarray, "kept"]
    sample_positions_: Annotated[np.ndarray, "kept"]

    def __init__(
        self,
        dictionary: Any = None,
        *,
        coder: Any = None,
        rule: str = "auto",
        joint_iter: int | None = 1,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.dictionary = dictionary
        self.coder = coder
        self.rule = rule
        self.joint_iter = joint_iter
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @merged_warnings()
    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the atoms of each class.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, or the output of a dictionary or of the coder after one.
        y : array-like of shape (n_frames,)
            The source of each frame.
        sample_weight : array-like of shape (n_frames,), default=None
            How often each frame is offered to the dictionary, against the others of its class. 0
            leaves it out. Between classes, use `class_weight`.

        Returns
        -------
        self
            The fitted classifier.
        """
        frames, carrier = receive(self, X, reset=True)
        classes, labels = encode_labels(y, frames)
        coder = self._new_coder(carrier, frames)
        rows = rows_by_weight(check_weights(sample_weight, len(frames)), labels)
        weighted = not np.array_equal(rows, np.arange(len(frames)))
        if weighted:
            frames, carrier = frames[rows], None if carrier is None else carrier[rows]
            classes, labels = np.unique(classes[labels[rows]], return_inverse=True)
        check_two_classes(classes)
        class_weights(self.class_weight, classes)
        dictionary = fit_class_dictionary(self, frames, classes[labels], carrier, again=weighted)
        owners = match_atoms_to_classes(dictionary, classes, labels, carrier)
        return self._adopt(dictionary, coder, classes, owners, frames, classes[labels], reset=True)

    @merged_warnings()
    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn from more frames, of new or known classes, without the earlier ones.

        The `partial_fit` of `CosineThresholdDictionary` or `PerClassDictionary` does the work.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, in the form of the first call.
        y : array-like of shape (n_frames,)
            The source of each frame. There may be only one.
        classes : None
            Ignored, since new classes may come in any call.

        Returns
        -------
        self
            The updated classifier.
        """
        reset = not hasattr(self, "classes_")
        frames, carrier = receive(self, X, reset=reset)
        known, labels = encode_labels(y, frames)
        y, coder = known[labels], self._new_coder(carrier, frames)
        if reset:
            dictionary = fit_class_dictionary(self, frames, y, carrier, partial=True)
        else:
            known, carrier = merge_classes(self.classes_, known), None
            dictionary = extend_class_dictionary(self.dictionary_, frames, y)
        owners = match_atoms_to_classes(dictionary, known, labels, carrier)
        return self._adopt(dictionary, coder, known, owners, frames, y, reset=reset)

    def _adopt(
        self,
        dictionary: Any,
        coder: Any,
        classes: np.ndarray,
        owners: np.ndarray,
        frames: np.ndarray,
        y: np.ndarray,
        *,
        reset: bool,
    ) -> Self:
        """Take the atoms of a dictionary that has just learned these frames."""
        order = np.argsort(owners, kind="stable")[np.count_nonzero(owners < 0) :]
        atoms, owners = atoms_of(dictionary), owners[order]
        coder.fit_alone(atoms[order], frames)
        if coder.components_.dtype == atoms.dtype and np.array_equal(order, range(len(atoms))):
            coder.dictionary = coder.components_ = np.ascontiguousarray(atoms)  # Held once.

        given, members = sounding_rows_by_class(frames, y)
        n_seen = np.zeros(len(classes), np.intp)
        covariances: dict[Any, np.ndarray] | None
        if reset:
            # Half precision would add noise to the faint bands of a waveform.
            nothing = np.empty((0, frames.shape[1]), "f2" if coder.positive_only else "f4")
            sample, covariances = Sample(nothing, classes[:0], n_seen[:0]), None
            waveforms = self.rule == "auto" and getattr(dictionary, "learns_waveforms", False)
            if self.rule == "likelihood" or (waveforms and not coder.positive_only):
                covariances = {}
        else:
            n_seen[np.searchsorted(classes, self.classes_)] = self.n_frames_seen_
            sample, covariances = self._sample, None
            if self.autocovariances_ is not None:
                covariances = dict(zip(self.classes_.tolist(), self.autocovariances_, strict=True))
        places = np.searchsorted(classes, given)
        sample = sample.extended(frames, given, members, n_seen[places])
        for k, label, rows in zip(places, given.tolist(), members, strict=True):
            n_seen[k] += len(rows)
            if covariances is not None:
                new = fit_autocovariance(coder.components_[owners == k], frames, rows)
                old = covariances.get(label, new)
                covariances[label] = old + (new - old) * len(rows) / n_seen[k]
        if covariances is None:
            sizes = np.bincount(owners)
            coder.check_code_size(sizes.sum() if self.rule in WEIGHT_RULES else sizes.min())
            self.autocovariances_ = None
        else:
            self.autocovariances_ = np.array([covariances[label] for label in classes.tolist()])

        positions = getattr(dictionary, "atom_positions_", None)
        self.atom_positions_ = None if positions is None else positions[order]
        self.classes_, self.atom_classes_, self.n_frames_seen_ = classes, classes[owners], n_seen
        self.dictionary_, self.coder_, self.n_iter_ = dictionary, coder, coder.n_iter_
        self.sample_frames_, self.sample_classes_, self.sample_positions_ = sample
        self._reset_cache()
        return self

    @property
    def components_(self) -> np.ndarray:
        """The atoms in use, in the order of `classes_`."""
        return self.coder_.components_

    def _new_coder(self, carrier: Carrier | None, frames: np.ndarray) -> Any:
        carried = None if carrier is None else carrier.coder
        if carried is not None and self.coder is not None:
            raise ValueError(
                "SparseSourceClassifier has two coders: its own `coder` and the one from the step "
                "before it. Remove that step, or leave coder=None."
            )
        coder = self.coder if carried is None else carried
        if coder is None:
            coder = ASNACoder()
        if not isinstance(coder, BaseCoder):
            raise ValueError(f"coder must be an ASNACoder or an IHTCoder, got {coder!r}.")
        if coder.dictionary is not None:
            raise ValueError(
                "The coder has a dictionary of its own. Give it to the classifier instead: "
                f"SparseSourceClassifier(dictionary, coder={type(coder).__name__}())."
            )
        self._check_rule(self.rule, coder)
        coder.check_frames(frames)
        return clone(coder)

    def _check_rule(self, name: str, coder: Any) -> None:
        check_rule(name, coder)
        if self.joint_iter is not None:
            check_integer(self.joint_iter, "joint_iter")

    @merged_warnings()
    def source_scores(self, X: ArrayLike) -> np.ndarray:
        """Score every frame for every class.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, in the form that `fit` got.

        Returns
        -------
        ndarray of shape (n_frames, n_classes)
            The scores of `rule`, shifted by `class_weight`; larger is likelier.
        """
        frames = self._frames(X)
        return self._weighted_scorer().scores(frames, self._progress)

    def decision_function(self, X: ArrayLike) -> np.ndarray:
        """Score the frames in scikit-learn's convention.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, in the form that `fit` got.

        Returns
        -------
        ndarray of shape (n_frames, n_classes) or (n_frames,)
            `source_scores`, or with two classes the second one's lead.
        """
        scores = self.source_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @merged_warnings()
    def predict(self, X: ArrayLike) -> np.ndarray:
        """Label each frame with the class that has the largest of `source_scores`.

        Classes that provably cannot win are not solved for.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, in the form that `fit` got.

        Returns
        -------
        ndarray of shape (n_frames,)
            The labels. Ties, as in silence, go to the first class.
        """
        frames = self._frames(X)
        scores = self._weighted_scorer().leading(frames, None, self._progress)
        return self.classes_[scores.argmax(axis=1)]

    @merged_warnings()
    def predict_by_rules(self, X: ArrayLike) -> dict[str, np.ndarray]:
        """Return what `predict` would by "sdr", "nnz", "sw" and, if the coder allows it, "kl".

        :meta private:
        """
        frames, names = self._frames(X), ["sdr", *WEIGHT_RULES, *["kl"] * self.coder_.positive_only]
        scorers = {name: self._weighted_scorer(name) for name in names}
        rule: Any = scorers["sw"].rule
        work = map_rows(
            rule.both_scores, frames, block_rows=rule.block_rows, n_jobs=scorers["sw"].n_jobs
        )
        blocks, labels = [block for _, block in work], {}
        for name, scorer in scorers.items():
            if name in WEIGHT_RULES:
                scores = scorer.shifted(np.concatenate([block[name] for block in blocks]), frames)
            else:
                scores = scorer.leading(frames, None)
            labels[name] = self.classes_[scores.argmax(axis=1)]
        return labels

    @merged_warnings()
    def predict_proba(self, X: ArrayLike) -> np.ndarray:
        """Return the probability of each class, which falls towards chance on foreign sound.

        It is a softmax of `source_scores`. Its sharpness is fitted to training frames, each scored
        without the atoms that were taken from its quarter of the class's frames.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, in the form that `fit` got.

        Returns
        -------
        ndarray of shape (n_frames, n_classes)
            In the order of `classes_`. The largest is that of the class which `predict` gives.
        """
        frames, scorer = self._frames(X), self._weighted_scorer()
        scores = scorer.scores(frames, self._progress)
        familiarity = self._familiarity(frames, scores if scorer.in_decibels else None)
        calibration = self.calibration()._replace(doubt=self.calibration(scorer.fit_rule).doubt)
        return calibration.probabilities(scorer.comparable(scores), familiarity)

    @merged_warnings()
    def score_samples(self, X: ArrayLike) -> np.ndarray:
        """Tell how familiar each frame is.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames, in the form that `fit` got.

        Returns
        -------
        ndarray of shape (n_frames,)
            The standard deviations by which the best class fits the frame better than it fits its
            own held-out frames, compressed to lie between -12 and 12. Silence has -12.
        """
        return self._familiarity(self._frames(X), None)

    def _familiarity(self, frames: np.ndarray, scores: np.ndarray | None) -> np.ndarray:
        scorer = self._weighted_scorer()
        if not scorer.in_decibels:
            scorer = self.scorer(scorer.fit_rule)
        if scores is None:
            scores = scorer.leading(frames, progress=self._progress)
        familiarity = self.calibration(scorer.name).familiarity(*scorer.fits(frames, scores))
        return np.where(frames.any(axis=1), familiarity, SILENT_FAMILIARITY)

    @merged_warnings()
    def predict_sequence(self, X: ArrayLike, window: int | None = None) -> np.ndarray:
        """Label consecutive frames from their accumulated scores (ASDR and MASDR).

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            The frames of one recording, in order.
        window : int, default=None
            How many frames, ending with the present one, are summed. There are fewer at the start.
            None sums all frames so far.

        Returns
        -------
        ndarray of shape (n_frames,)
            One label per frame.
        """
        frames = self._frames(X)
        if window is not None:
            check_integer(window, "window")
        accumulation = MovingSum(window or len(frames))
        return self.classes_[self._weighted_scorer().winners(frames, accumulation)]

    @merged_warnings()
    def predict_total(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> Any:
        """Give all the frames one label, from the sum of their scores.

        Parameters
        ----------
        X : array-like of shape (n_frames, n_features)
            Frames of one source.
        sample_weight : array-like of shape (n_frames,), default=None
            A non-negative weight for each frame.

        Returns
        -------
        label
            An element of `classes_`.
        """
        frames = self._frames(X)
        weights = np.ones(len(frames))
        if sample_weight is not None:
            weights = check_array(
                sample_weight, ensure_2d=False, ensure_non_negative=True, input_name="sample_weight"
            )
        if weights.shape != (len(frames),):
            raise ValueError(f"sample_weight has shape {weights.shape} for {len(frames)} frames.")
        return self.classes_[self._weighted_scorer().winner(frames, weights)]

    def _frames(self, X: ArrayLike) -> np.ndarray:
        check_is_fitted(self)
        frames, _ = receive(self, X, reset=False)
        self.coder_.check_frames(frames)
        return frames

    def scorer(self, rule: str | None = None, n_bins: int | None = None) -> Scorer:
        """Return a rule, by default the chosen one, on the first `n_bins` features of the atoms.

        It takes plain frames, and knows nothing of `class_weight`.

        :meta private:
        """
        name = self._rule_name(rule)
        key = name, n_bins, self.joint_iter if name in WEIGHT_RULES else None
        made = self._cached(key, lambda: self._make_rule(name, slice(None), n_bins))
        n_jobs = self.coder_.n_jobs if self.n_jobs is None else self.n_jobs
        return Scorer(name, made, self.coder_.positive_only, n_jobs)

    def calibration(self, rule: str | None = None, n_bins: int | None = None) -> Calibration:
        """Return what the sample of training frames says of the same rule as `scorer` gives.

        :meta private:
        """
        name = self._rule_name(rule)
        key = "calibration", name, n_bins, self.joint_iter
        return self._cached(key, lambda: call_with_notices(self._calibrate, (name, n_bins))[0])

    def mixture(self, power: float, n_bins: int | None = None) -> Mixture:
        """Return what shares out spectra, which are magnitudes to this power, among the classes.

        :meta private:
        """
        return self._cached(
            ("mixture", power, n_bins),
            lambda: Mixture(self._coder_for(slice(None), n_bins), self._owners, power),
        )

    def _weighted_scorer(self, rule: str | None = None) -> Scorer:
        weights = class_weights(self.class_weight, self.classes_)
        if not np.ptp(weights):
            return self.scorer(rule)
        return self.scorer(rule).weighted(weights, self.calibration(rule).sharpness)

    def _rule_name(self, rule: str | None) -> str:
        name = self.rule if rule is None else rule
        self._check_rule(name, self.coder_)
        if name == "auto":
            return "sdr" if self.autocovariances_ is None else "likelihood"
        return name

    def _make_rule(self, name: str, atoms: Any, n_bins: int | None) -> Rule:
        if name == "likelihood":
            if self.autocovariances_ is None:
                raise ValueError("rule='likelihood' learns from the frames. Set it before fit.")
            return LikelihoodRule(self.autocovariances_)
        coder, owners = self._coder_for(atoms, n_bins), self._owners[atoms]
        if name in DISTORTION_RULES:
            return DistortionRule(coder, owners, kl=name == "kl")
        return WeightRule(coder, owners, count=name == "nnz", max_iter=self.joint_iter)

    def _coder_for(self, atoms: Any, n_bins: int | None) -> Any:
        chosen = self.components_[atoms, :n_bins]
        if chosen.shape == self.components_.shape:
            return self.coder_
        return snapshot(self.coder_).adopt(chosen)

    def _calibrate(self, what: tuple[str, int | None]) -> Calibration:
        (name, n_bins), n_classes = what, len(self.classes_)
        nothing = np.empty(0, np.intp)
        parts = [(np.empty((0, n_classes)), nothing, nothing, np.empty((0, 2)))]
        for frames, labels, atoms in self._sample.blocks(
            self.classes_, self.n_frames_seen_, self._owners, self.atom_positions_
        ):
            scorer = Scorer(name, self._make_rule(name, atoms, n_bins), self.coder_.positive_only)
            scores = scorer.scores(rows := frames[:, :n_bins])
            parts.append((scorer.comparable(scores), labels, *scorer.fits(rows, scores)))
        scores, labels, best, fits = map(np.concatenate, zip(*parts, strict=True))
        found = Calibration.of_fits(fits, labels, n_classes)
        known = found.familiarity(best, fits)
        return found.sharpened(scores, labels).doubting(known)

    @property
    def _owners(self) -> np.ndarray:
        return np.searchsorted(self.classes_, self.atom_classes_)

    @property
    def _sample(self) -> Sample:
        return Sample(self.sample_frames_, self.sample_classes_, self.sample_positions_)

    @property
    def _progress(self) -> str | None:
        return "Classifying frames" if self.verbose else None

    @classmethod
    def upgrade_state(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Keep the exact code for "nnz" and "sw". There are no frames to calibrate on.

        :meta private:
        """
        state = state | {"joint_iter": None}
        if "coder_" not in state:
            return state
        return state | {
            "n_frames_seen_": np.unique(state["atom_classes_"], return_counts=True)[1],
            "sample_frames_": state["coder_"].components_[:0].astype(np.float32),
            "sample_classes_": state["classes_"][:0],
            "sample_positions_": np.empty(0, np.intp),
        }

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = (
            not isinstance(self.coder, BaseCoder) or get_tags(self.coder).input_tags.positive_only
        )
        tags.classifier_tags.poor_score = True  # Clusters of points are not spectra.
        return tags
