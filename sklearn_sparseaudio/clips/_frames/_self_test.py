"""`ClipClassifier`'s test on held-out audio, which waits until something asks for its results.

It takes longer than the fit, and cross-validation and searches seldom need more than labels.
"""

from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import make_pipeline

from ...classification import Calibration, Scorer
from ...utils import seeded_clone, steps_of
from ._training import HeldOut, TrainingFrames, with_drift

_PENDING = "_self_test"


class _Finding:
    """A fitted attribute that the test sets on its estimator when any of them is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, estimator: Any, owner: type) -> Any:
        if estimator is None:
            return self
        if self._name not in vars(estimator):
            conclude(estimator)
        if self._name in vars(estimator):
            return vars(estimator)[self._name]
        raise AttributeError(f"{owner.__name__} has no {self._name} until it is fitted.")

    def __set__(self, estimator: Any, value: Any) -> None:
        vars(estimator)[self._name] = value


def finding() -> Any:
    """Declare an attribute as one that the test sets."""
    return _Finding()


class SelfTest(NamedTuple):
    """All that the test needs, safe from later changes to the estimator."""

    training: TrainingFrames
    rows: np.ndarray  #: Of the training frames, as they were fitted.
    classes: np.ndarray
    unfitted: Any
    scorer: Scorer  #: Of the estimator that was fitted on all the rows.

    def run(self) -> dict[str, Any]:
        """Return the attributes that could be found."""
        frames, y = self.training.frames, self.classes[self.training.labels]
        held = self.training.hold_out(
            self.rows, lambda rows: clone(self.unfitted).fit(frames[rows], y[rows])
        )
        if held is None:
            return {}
        found = Calibration.of_fits(held.fits.mean(axis=1), held.labels, len(self.classes))
        scores = self.scorer.comparable(held.means(held.scores))
        found = found.sharpened(scores, held.of_units(held.labels))
        rule = {"sharpness_": found.sharpness, "tested_rule_": self.scorer.name}
        return rule | familiarity_findings(found, held)


def repeatable_clone(estimator: Any) -> Any:
    """Clone the steps, and seed those that would draw from NumPy's global generator later on."""
    steps = steps_of(estimator)
    seeds = [0 if getattr(step, "random_state", None) is None else None for step in steps]
    return make_pipeline(*map(seeded_clone, steps, seeds))


def postpone(estimator: Any, test: SelfTest | None) -> None:
    """Forget an estimator's findings, and leave new ones to a test, or set them to None."""
    state, names = vars(estimator), _findings(estimator)
    for name in *names, _PENDING:
        state.pop(name, None)
    state.update(dict.fromkeys(names) if test is None else {_PENDING: test})


def conclude(estimator: Any) -> None:
    """Run an estimator's test, if it is still to do. Two threads would find the same."""
    if (test := vars(estimator).get(_PENDING)) is not None:
        found = test.run()
        for name in _findings(estimator):
            vars(estimator).setdefault(name, found.get(name))
        vars(estimator).pop(_PENDING, None)


def _findings(estimator: Any) -> list[str]:
    members = (item for kind in type(estimator).__mro__ for item in vars(kind).items())
    return [name for name, member in members if isinstance(member, _Finding)]


def familiarity_findings(
    calibration: Calibration, held: HeldOut | None, earlier: Any = None
) -> dict[str, Any]:
    """Return the attributes that tell what is unknown, with the scores of an `earlier` model."""
    findings = {"usual_fits_": calibration.usual, "fit_spreads_": calibration.spreads}
    if held is None:
        return findings
    windows = calibration.familiarity(held.best, held.fits)
    scores = held.means(windows)
    scores = np.where(held.of_units(held.by_time), with_drift(scores), scores)
    if earlier is not None:
        windows = np.r_[earlier.known_windows_, windows]
        scores = np.r_[earlier.known_scores_, scores]
    return findings | {"known_windows_": windows, "known_scores_": np.sort(scores)}
