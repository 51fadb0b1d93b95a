"""Finding the parts of a fitted model, however it was spelled."""

from typing import Any, NamedTuple

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from .audio._base import ClipTransformer
from .audio._framer import Framer
from .audio._stft import MagnitudeSTFT
from .classification._classifier import SparseSourceClassifier
from .classification._clip import ClipClassifier
from .coding._base import BaseCoder
from .dictionary._base import BaseDictionary

FRAME_MODEL = (
    "make_pipeline(MagnitudeSTFT(), "
    "ClipClassifier(SparseSourceClassifier(CosineThresholdDictionary())))"
)


class FrameModel(NamedTuple):
    """A model that classifies each frame of a clip by itself."""

    transformer: MagnitudeSTFT | Framer
    preparation: list[Any]  #: Steps that change the frames on their way to the classifier.
    classifier: Any


def steps_of(estimator: Any) -> list[Any]:
    """List the estimators that the data passes through, opening pipelines and fitted searches."""
    if isinstance(estimator, FrozenEstimator):
        return steps_of(estimator.estimator)
    if isinstance(estimator, Pipeline):
        return [step for _, outer in estimator.steps for step in steps_of(outer)]
    if hasattr(estimator, "best_estimator_"):
        return steps_of(estimator.best_estimator_)
    return [] if estimator is None or isinstance(estimator, str) else [estimator]


def clip_steps(model: Any) -> list[Any]:
    """Return the steps of a fitted model that takes clips and gives labels."""
    steps = steps_of(model)
    if steps and hasattr(steps[-1], "predict") and not isinstance(steps[-1], type):
        check_is_fitted(steps[-1])
    if not (steps and isinstance(steps[0], ClipTransformer) and hasattr(steps[-1], "classes_")):
        hint = " To use a model file, open it with load_model." if not steps else ""
        raise ValueError(
            "model must be a fitted Pipeline that starts with a clip transformer and ends with a "
            f"classifier, such as make_sound_classifier() or {FRAME_MODEL}. Got "
            f"{', '.join(type(step).__name__ for step in steps or [model])}.{hint}"
        )
    return steps


def frame_model(steps: list[Any]) -> FrameModel | None:
    """Take a model apart, or return None if it classifies only whole clips."""
    first, second = steps[:2]
    if not (isinstance(first, MagnitudeSTFT | Framer) and isinstance(second, ClipClassifier)):
        return None
    *preparation, classifier = steps_of(second.estimator_)
    if isinstance(classifier, SparseSourceClassifier):
        # In the flat spelling, these steps only hand over what the fitted classifier now holds.
        for kind in (BaseCoder, BaseDictionary):
            if preparation and isinstance(preparation[-1], kind):
                preparation.pop()
    return FrameModel(first, preparation, classifier)


def transform_through(steps: list[Any], X: Any) -> Any:
    """Pass X through fitted transformers."""
    for step in steps:
        X = step.transform(X)
    return X
