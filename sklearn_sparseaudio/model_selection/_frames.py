"""The papers' experiment: single held-out frames, classified by each rule."""

import math
from collections import Counter, defaultdict
from typing import Any

import numpy as np

from ..audio import CheckedClip
from ..utils import steps_of, transform_through

_MIN_FRAMES_PER_CLASS = 200


class FrameSample:
    """Gathers, fold by fold, the labels of evenly spaced frames that are not silent."""

    def __init__(self, clips: list[CheckedClip], target: np.ndarray, max_frames: int) -> None:
        self._seconds = defaultdict[Any, float](float)
        for clip, label in zip(clips, target.tolist(), strict=True):
            self._seconds[label] += clip.duration
        self._share = max(_MIN_FRAMES_PER_CLASS, max_frames // len(self._seconds))
        self._seen = Counter[Any]()
        self.truth: list[Any] = []
        self.predicted: dict[str, list[Any]] = {}

    def predict(self, model: Any, clips: list[CheckedClip], target: np.ndarray) -> None:
        """Add the frames of one fold's test clips."""
        steps = steps_of(model)
        transformer, by_clip = steps[0], steps[-1]
        inner = steps_of(getattr(by_clip, "estimator_", None))
        if not (len(steps) == 2 and inner and hasattr(inner[-1], "predict_by_rules")):
            raise ValueError(
                "max_frames needs a model of frames with rules, such as make_source_classifier()."
            )
        frames_per_clip, chosen = transformer.transform(clips), []
        for index, label in enumerate(target.tolist()):
            n_frames = self._seconds[label] * transformer.sr_ / transformer.hop_length_
            stride = max(1, math.ceil(n_frames / self._share))
            for frames in frames_per_clip.blocks(index):
                # The stride carries on from clip to clip, so that starts are not favoured.
                sample = np.asarray(frames[-self._seen[label] % stride :: stride])
                self._seen[label] += len(frames)
                chosen.append(sample[sample.any(axis=1)])
                self.truth += [label] * len(chosen[-1])
        if len(X := np.concatenate(chosen)):
            *preparation, classifier = inner
            rows = transform_through(preparation, X)
            classifier.set_params(n_jobs=by_clip.n_jobs)
            for rule, labels in classifier.predict_by_rules(rows).items():
                self.predicted.setdefault(rule, []).extend(labels.tolist())
