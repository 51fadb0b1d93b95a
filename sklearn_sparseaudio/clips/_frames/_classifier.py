"""One label per clip from the scores of its frames."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from functools import partial
from typing import Annotated, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from ...classification import Calibration, Judgement
from ...dictionary import merge_classes
from ...utils import (
    check_classes_sound,
    check_integer,
    check_real,
    check_two_classes,
    check_weights,
    class_weights,
    encode_labels,
    merged_warnings,
    rows_by_weight,
    seeded_clone,
    steps_of,
    transform_through,
    unit_rows,
)
from .._input import check_frames_per_clip, map_clips, select, tag_clip_input, typical_duration
from .._scores import Listening, ScoreStream
from ._ballot import Poll
from ._bandwidth import bins_at_rate
from ._judge import FrameJudge, Lesson, SourceJudge, excess_of, scores_sources
from ._self_test import (
    SelfTest,
    conclude,
    familiarity_findings,
    finding,
    postpone,
    repeatable_clone,
)
from ._stream import ProbabilityStream, ShareStream, VoteStream
from ._training import Draw, Plan, TrainingFrames, draw
from ._voters import Voters, first_origin


def _has_sources(model: Any) -> bool:
    return scores_sources(getattr(model, "estimator_", model.estimator))


def _has_probabilities(model: Any) -> bool:
    return hasattr(getattr(model, "estimator_", model.estimator), "predict_proba")


class ClipClassifier(MetaEstimatorMixin, ClassifierMixin, BaseEstimator):
    """Train a classifier on frames, and label each clip by the weighted sum of its frames' scores.

    With `SparseSourceClassifier` this is the accumulated SDR of Girish et al., except that loud
    frames count for more, so that a long, quiet background does not outvote a short event.
    ``weight_power=0, top_db=None`` gives the plain sum. Silence never counts, and a silent clip
    scores every class equally. Clicks do not count either, unless some class is made of them.

    Around `SparseSourceClassifier`, it also tests itself on held-out recordings, or on held-out
    time where a class has only one. That calibrates the probabilities, and tells `classify` and
    `segment` what is unknown. The test runs when its results are first needed or the model is
    saved, and the training frames are kept until then. So `predict` alone seldom pays for it.
    Audio of a lower rate than the model's is scored on its own band.

    Parameters
    ----------
    estimator : classifier
        Any classifier of frames, or a pipeline that ends in one. Its score is the first that it
        has of `source_scores`, `predict_proba`, `decision_function` and a vote by `predict`.
    weight_power : float, default=2.0
        A frame's weight is its amplitude to this power. 2 weights by energy.
    top_db : float or None, default=30
        Frames that are more decibels than this under the loudest of their clip are left out, in
        training too, where they would teach the background as part of the class. A class still
        trains on its 150 loudest frames, so that one bump cannot displace its only recording.
    max_frames : int, default=50_000
        The most frames to train on. Classes get equal shares, as do the clips in a class; a clip
        with more frames than its share gives evenly spaced ones.
    class_weight : dict, "balanced" or None, default=None
        Weights of the classes. With `SparseSourceClassifier` they multiply the odds, and "balanced"
        takes away the lead that a varied class gets from having far more audio to pick atoms from.
        Other estimators get more of a weighty class's frames, and as many of each if "balanced".
    n_jobs : int, default=None
        Clips that are decoded and scored at once. None means 1 unless a joblib context says
        otherwise, and -1 means all cores.
    random_state : int, RandomState instance or None, default=None
        Passed to `estimator` wherever its own is None.
    verbose : int, default=0
        If not 0, show progress on standard error.

    Attributes
    ----------
    estimator_ : classifier
        The fitted clone of `estimator`.
    classes_ : ndarray of shape (n_classes,)
        The sorted labels.
    frame_power_ : float or None
        The power of amplitude that the frames hold, as the clip transformer gave it, or None for
        decibels. Plain arrays are taken as amplitudes.
    clip_duration_ : float or None
        Median seconds per training clip; None if the frames came as plain arrays.
    n_frames_ : ndarray of shape (n_classes,) or None
        How many frames of each class counted, before `max_frames` thinned them.
    counts_clicks_ : bool
        Whether frames with clicks count in a prediction.
    resampled_ : bool
        Whether the training clips were resampled, which empties the last bins of their spectra.
    mean_weights_ : ndarray of shape (n_classes,) or None
        The mean `sample_weight` of each class, which acts as a further class weight.
    known_scores_ : ndarray of shape (n_tested,) or None
        The sorted `score_samples` of held-out clips. None, as the attributes below, if nothing
        could be held out.
    known_windows_ : ndarray of shape (n_windows, 8) or None
        The same for single frames across held-out half seconds.
    usual_fits_, fit_spreads_ : ndarray of shape (n_classes, 2) or None
        For those of each class, the median and the standard deviation of the best score, and of
        its shortfall against the frame's own smoothed spectrum.
    sharpness_ : float or None
        The factor from mean scores to logits.
    tested_rule_ : str or None
        The rule by which they were scored.

    See Also
    --------
    make_sound_classifier : Far more accurate where a class has many different recordings.

    References
    ----------
    K. V. V. Girish, T. V. Ananthapadmanabha and A. G. Ramakrishnan, "A dictionary learning and
    source recovery based approach to classify diverse audio sources".

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn_sparseaudio import (
    ...     ClipClassifier, CosineThresholdDictionary, MagnitudeSTFT, SparseSourceClassifier,
    ...     make_sources)
    >>> data = make_sources(random_state=0)
    >>> frames = SparseSourceClassifier(CosineThresholdDictionary(), random_state=0)
    >>> model = make_pipeline(MagnitudeSTFT(), ClipClassifier(frames))
    >>> model.fit(data.clips[::2], data.target[::2]).score(data.clips[1::2], data.target[1::2])
    1.0
    """

    state_version: ClassVar[int] = 2

    estimator_: Any
    classes_: Annotated[np.ndarray, "classes"]
    frame_power_: float | None
    clip_duration_: float | None
    n_frames_: Annotated[np.ndarray | None, "classes"]
    counts_clicks_: bool
    resampled_: bool
    mean_weights_: Annotated[np.ndarray | None, "classes"]
    known_scores_: Annotated[np.ndarray | None, "tested"] = finding()
    known_windows_: Annotated[np.ndarray | None, "windows frames"] = finding()
    usual_fits_: Annotated[np.ndarray | None, "classes 2"] = finding()
    fit_spreads_: Annotated[np.ndarray | None, "classes 2"] = finding()
    sharpness_: float | None = finding()
    tested_rule_: str | None = finding()

    def __init__(
        self,
        estimator: Any,
        *,
        weight_power: float = 2.0,
        top_db: float | None = 30,
        max_frames: int = 50_000,
        class_weight: Any = None,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self.estimator = estimator
        self.weight_power = weight_power
        self.top_db = top_db
        self.max_frames = max_frames
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    @merged_warnings()
    def fit(self, X: Sequence[Any], y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a clone of the estimator on frames that carry their clips' labels.

        Parameters
        ----------
        X : sequence of arrays
            The output of a clip transformer: for each clip, times x features, or times x
            positions x features, in which case every patch is a frame.
        y : array-like of shape (n_clips,)
            Labels.
        sample_weight : array-like of shape (n_clips,), default=None
            How much each clip counts. 0 leaves it out.

        Returns
        -------
        self
            The fitted classifier.
        """
        if not hasattr(self.estimator, "predict"):
            raise ValueError(f"estimator must be a classifier of frames, got {self.estimator!r}.")
        check_real(self.weight_power, "weight_power")
        check_integer(self.max_frames, "max_frames")
        if self.top_db is not None:
            check_real(self.top_db, "top_db")
        clips = check_frames_per_clip(X, self)
        classes, labels = encode_labels(y, clips)
        weights = check_weights(sample_weight, len(clips))
        if len(kept := np.flatnonzero(weights)) < len(clips):
            clips, weights = select(clips, kept), weights[kept]
            classes, labels = np.unique(classes[labels[kept]], return_inverse=True)
        check_two_classes(classes)
        priors = class_weights(self.class_weight, classes)
        origin = first_origin(clips)
        self.frame_power_ = 1.0 if origin is None else origin.transformer.amplitude_power
        estimator = seeded_clone(self.estimator, self.random_state)
        training = self._training_frames(clips, classes, labels, test=scores_sources(estimator))

        means = np.bincount(labels, weights) / np.bincount(labels)
        if scores_sources(estimator):  # Each class has atoms of its own.
            rows = rows_by_weight((weights / means[labels])[training.clips], training.labels)
        else:
            if self.class_weight == "balanced":
                priors = 1 / np.bincount(training.labels, weights[training.clips])
            weights = (weights * priors[labels])[training.clips]
            rows = rows_by_weight(weights, np.zeros(len(weights)))
            firsts = np.unique(training.labels, return_index=True)[1]
            rows = np.sort(np.r_[rows, np.delete(firsts, training.labels[rows])])
        frames, y = training.frames, classes[training.labels]
        every = np.array_equal(rows, np.arange(len(frames)))
        self.estimator_ = estimator.fit(frames if every else frames[rows], y[rows])
        self.classes_, self.clip_duration_ = classes, typical_duration(clips)
        self.mean_weights_ = means / means.mean() if np.ptp(means) > 1e-9 * means.max() else None
        self.resampled_ = training.resampled
        self.counts_clicks_, self.n_frames_ = training.has_clicks, training.n_counted
        test = None
        if scores_sources(estimator):
            scorer = SourceJudge(estimator).scorer
            test = SelfTest(training, rows, classes, repeatable_clone(estimator), scorer)
        postpone(self, test)
        return self

    @merged_warnings()
    def add_examples(self, X: Sequence[Any], y: ArrayLike) -> Self:
        """Learn from more clips, of new or known classes, in place and without the earlier ones.

        :meta private:
        """
        check_is_fitted(self, "classes_")
        last = steps_of(self.estimator_)[-1]
        if not (_has_sources(self) or hasattr(last, "add_examples")):
            raise ValueError(
                f"{type(last).__name__} cannot learn new classes. Fit on all the audio, or use "
                "make_source_classifier()."
            )
        clips = check_frames_per_clip(X, self)
        given, labels = encode_labels(y, clips)
        classes, lesson = merge_classes(self.classes_, given), self._lesson
        training = self._training_frames(clips, given, labels, test=lesson is not None)
        frames, y = training.frames, given[training.labels]

        def learn(estimator: Any, rows: Any) -> Any:
            *preparation, last = steps_of(estimator)
            method = last.partial_fit if _has_sources(self) else last.add_examples
            method(transform_through(preparation, frames[rows]), y[rows])
            return estimator

        def rehearse(rows: np.ndarray) -> Any:
            estimator = learn(deepcopy(self.estimator_), rows)
            steps_of(estimator)[-1].set_params(rule=self.tested_rule_)
            return estimator

        held = training.hold_out(np.arange(len(frames)), rehearse)
        learn(self.estimator_, slice(None))
        old = np.searchsorted(classes, self.classes_)
        self.classes_ = classes
        self.counts_clicks_ |= training.has_clicks
        if self.n_frames_ is not None:
            self.n_frames_, counts = np.zeros(len(classes), np.intp), self.n_frames_
            self.n_frames_[old] = counts
            self.n_frames_[np.searchsorted(classes, given)] += training.n_counted
        if self.mean_weights_ is not None:
            self.mean_weights_, means = np.ones(len(classes)), self.mean_weights_
            self.mean_weights_[old] = means
        if lesson is not None:
            fits, labels = np.empty((0, 2)), np.empty(0, np.intp)
            if held is not None:
                fits, labels = held.fits.mean(axis=1), np.searchsorted(classes, given)[held.labels]
            found = lesson.calibration.extended(old, fits, labels, len(classes))
            self.__dict__.update(familiarity_findings(found, held, self))
        return self

    def _training_frames(
        self, clips: Sequence[Any], classes: np.ndarray, labels: np.ndarray, *, test: bool
    ) -> TrainingFrames:
        plan = Plan.of(clips, labels, self.max_frames, test=test)
        work = partial(_draw, self.frame_power_, self.weight_power, self.top_db)
        draws = self._map(work, clips, *plan, progress="Reading clips")
        training = TrainingFrames(draws, plan, labels)
        check_classes_sound(classes, training.labels)
        return training

    def predict(self, X: Sequence[Any]) -> np.ndarray:
        """Label each clip with the class that has the largest score.

        Parameters
        ----------
        X : sequence of arrays
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_clips,)
            The labels. Ties, as in silence, go to the first class.
        """
        check_is_fitted(self, "classes_")
        return self.classes_[self._poll("winner", X, calibrated=False)]

    def source_scores(self, X: Sequence[Any]) -> np.ndarray:
        """Return the weighted mean of each clip's frame scores.

        Parameters
        ----------
        X : sequence of arrays
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_clips, n_classes)
            The scores, shifted by any class weights, and all 0 for a silent clip.
        """
        check_is_fitted(self, "classes_")
        return np.array(self._poll("scores", X, calibrated=False))

    def decision_function(self, X: Sequence[Any]) -> np.ndarray:
        """Score the clips in scikit-learn's convention.

        Parameters
        ----------
        X : sequence of arrays
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_clips, n_classes) or (n_clips,)
            `source_scores`, or with two classes the second one's lead.
        """
        scores = self.source_scores(X)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    @available_if(_has_probabilities)
    def predict_proba(self, X: Sequence[Any]) -> np.ndarray:
        """Return the probability of each class, if the estimator gives probabilities.

        With `SparseSourceClassifier` it is a softmax of the mean scores, calibrated on held-out
        audio, that falls towards chance on foreign sound. Otherwise it is the weighted mean of the
        frames' probabilities.

        Parameters
        ----------
        X : sequence of arrays
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_clips, n_classes)
            In the order of `classes_`.
        """
        return np.asarray(self.judge(X).probabilities)

    @available_if(_has_sources)
    def score_samples(self, X: Sequence[Any]) -> np.ndarray:
        """Tell how familiar each clip is, if the estimator is a `SparseSourceClassifier`.

        Parameters
        ----------
        X : sequence of arrays
            As for `fit`.

        Returns
        -------
        ndarray of shape (n_clips,)
            The weighted mean of the standard deviations by which the best class fits each frame
            better than it fitted its own held-out audio. It lies between -12, as for silence, and
            12.
        """
        return np.asarray(self.judge(X).familiarity)

    def judge(self, X: Sequence[Any]) -> Judgement:
        """Return all that can be said of each clip, from one pass.

        :meta private:
        """
        check_is_fitted(self, "classes_")
        verdicts = self._poll("verdict", X, calibrated=True)
        winners, probabilities, familiarity, sounding = map(np.array, zip(*verdicts, strict=True))
        return Judgement(
            winners,
            probabilities if _has_probabilities(self) else None,
            familiarity if _has_sources(self) else None,
            sounding,
        )

    def open_stream(self, listening: Listening) -> ScoreStream | None:
        """Return a stream in which every frame is scored, or None if frames need their whole clip.

        :meta private:
        """
        transformer, *between = listening.before
        if listening.after or not hasattr(transformer, "transform_windows"):
            return None
        if between and not _passes_through(transformer, between):
            return None
        if not _has_sources(self):
            return ProbabilityStream(FrameJudge(self.estimator_), listening)
        n_bins = bins_at_rate(transformer, listening.source_sr, knows_resampled=self.resampled_)
        judge = self._source_judge(calibrated=True)(n_bins)
        if listening.overlapping and transformer.frame_kind == "spectrum" and not self._obstacle():
            return ShareStream(judge, self.known_windows_, listening)
        return VoteStream(judge, self.known_windows_, listening)

    def source_spectra(self) -> dict[Any, np.ndarray]:
        """Return each class's atoms as plain magnitude spectra, or say why there are none.

        :meta private:
        """
        check_is_fitted(self, "classes_")
        if cause := self._obstacle():
            raise ValueError(
                f"This model cannot separate sources: it {cause}. Separation needs each source's "
                "magnitude spectra as atoms for ASNA, as in make_source_classifier()."
            )
        classifier = steps_of(self.estimator_)[-1]
        atoms = unit_rows(classifier.components_) ** (1 / (self.frame_power_ or 1))
        return {k: atoms[classifier.atom_classes_ == k] for k in self.classes_.tolist()}

    def _obstacle(self) -> str | None:
        """Say why the atoms are not plain spectra that add up, if they are not."""
        if not _has_sources(self):
            return f"classifies with {type(steps_of(self.estimator_)[-1]).__name__}"
        judge = SourceJudge(self.estimator_)
        if judge.preparation:
            return f"changes the spectra with {type(judge.preparation[0]).__name__}"
        if not judge.classifier.coder_.positive_only:
            return f"codes with {type(judge.classifier.coder_).__name__}"
        return "does not classify single spectra" if self.frame_power_ is None else None

    @merged_warnings()
    def _map(
        self,
        function: Callable[..., Any],
        clips: Sequence[Any],
        *columns: np.ndarray,
        progress: str = "Classifying clips",
    ) -> list[Any]:
        label = progress if self.verbose else None
        return list(map_clips(function, clips, *columns, n_jobs=self.n_jobs, progress=label))

    def _poll(self, question: str, X: Sequence[Any], *, calibrated: bool) -> list[Any]:
        """Call a method of each clip's ballot."""
        clips = check_frames_per_clip(X, self)
        judge = self._source_judge(calibrated=calibrated) if _has_sources(self) else None
        settings = self.frame_power_, self.weight_power, self.top_db, self.counts_clicks_
        return self._map(Poll(self.estimator_, judge, *settings, self.resampled_, question), clips)

    def _source_judge(self, *, calibrated: bool) -> Callable[[int | None], SourceJudge]:
        """Return the judge for a number of bins. Scores need the lesson only to weigh classes."""
        weights = class_weights(self.class_weight, self.classes_)
        weights = weights * class_weights(steps_of(self.estimator_)[-1].class_weight, self.classes_)
        if self.mean_weights_ is not None:
            weights *= self.mean_weights_
        excess = np.zeros(len(weights))
        if self.class_weight == "balanced" and self.n_frames_ is not None:
            excess = excess_of(self.n_frames_)
        lesson = self._lesson if calibrated or np.ptp(weights) or excess.any() else None
        if lesson is not None:
            weights *= lesson.balancing_weights(excess)
        return partial(SourceJudge, self.estimator_, lesson, weights)

    @property
    def _lesson(self) -> Lesson | None:
        if self.tested_rule_ is None:
            return None
        found: Any = self.usual_fits_, self.fit_spreads_, self.sharpness_
        return Lesson(self.tested_rule_, Calibration(*found).doubting(self.known_scores_))

    @classmethod
    def upgrade_state(cls, state: dict[str, Any], version: int) -> dict[str, Any]:
        """Count clicks and all bins, since it is not known what the training clips held.

        :meta private:
        """
        return (
            state | {"counts_clicks_": True, "resampled_": True} if "classes_" in state else state
        )

    def __getstate__(self) -> dict[str, Any]:
        conclude(self)
        return dict(super().__getstate__())

    def __sklearn_tags__(self) -> Tags:
        return tag_clip_input(super().__sklearn_tags__())


def _draw(
    power: float | None, weight_power: float, top_db: float | None, clip: Sequence[Any], *plan: Any
) -> Draw:
    return draw(Voters(clip, power), Plan(*plan), weight_power, top_db)


def _passes_through(transformer: Any, steps: list[Any]) -> bool:
    """Whether these steps leave the frames of a clip as they are."""
    noise = np.random.default_rng(0).normal(
        size=transformer.frame_length_ + 64 * transformer.hop_length_
    )
    frames = transformer.transform([noise])
    return np.array_equal(frames[0], next(iter(transform_through(steps, frames))))
