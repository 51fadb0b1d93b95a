"""Accuracy by class, summed over folds."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.pipeline import Pipeline

from ._dataset import Dataset
from ._options import Rule
from ._splits import Side

MIN_FRAMES_PER_CLASS = 200


class Tally:
    """Counts of right and of all decisions, for each class."""

    def __init__(self) -> None:
        self._right: Counter[str] = Counter()
        self._all: Counter[str] = Counter()

    def add(self, truth: Any, predicted: Any) -> None:
        """Count a fold's decisions."""
        truth = np.asarray(truth)
        self._all.update(truth.tolist())
        self._right.update(truth[truth == predicted].tolist())

    def accuracy(self, label: str) -> float | None:
        """Return the percentage right in one class, or None if it was never tested."""
        return 100 * self._right[label] / self._all[label] if self._all[label] else None

    def mean(self) -> float | None:
        """Return the mean over the classes that were tested."""
        values = [value for value in map(self.accuracy, self._all) if value is not None]
        return sum(values) / len(values) if values else None


def frame_strides(data: Dataset, hop_seconds: float, max_frames: int) -> dict[str, int]:
    """Return, for each class, the step between scored frames that keeps within `max_frames`."""
    share = max(MIN_FRAMES_PER_CLASS, max_frames // len(data.classes))
    seconds = {name: sum(clip.duration for clip in data.clips_of(name)) for name in data.classes}
    return {name: max(1, int(np.ceil(seconds[name] / hop_seconds / share))) for name in seconds}


def predict_frames(
    model: Pipeline, test: Side, strides: dict[str, int], jobs: int
) -> Iterator[tuple[Rule, NDArray[np.str_], NDArray[np.str_]]]:
    """Yield each rule with the true and the predicted labels of the frames that are not silent."""
    chosen, seen = [], Counter[str]()
    for frames, label in zip(model[0].transform(test.clips), test.target, strict=True):
        # The step carries on from clip to clip, so that the starts of clips are not favoured.
        sample = frames[-seen[label] % strides[label] :: strides[label]]
        seen[label] += len(frames)
        chosen.append(sample[sample.any(axis=1)])
    X, truth = np.concatenate(chosen), np.repeat(test.target, [len(rows) for rows in chosen])
    classifier = model[-1].estimator_
    for rule in Rule:
        classifier.set_params(rule=rule.value, n_jobs=jobs)
        yield rule, truth, classifier.predict(X) if len(X) else truth
