"""From a rule's scores to familiarity and probabilities, by way of scores that were held out."""

from typing import NamedTuple, Self

import numpy as np
from scipy.special import logsumexp, softmax

from ..coding import MAX_DB
from ._distortion import distortion_db

_SHARPNESS = np.geomspace(0.02, 100, 75)  # Candidates for the factor from scores to logits.
_UNCALIBRATED_SHARPNESS = 3.0
_PRIOR_COUNT = 4  # A class's spread is drawn to that of the others as if by so many values.
_LEAST_SPREAD = 0.08  # Decibels.
# A fit that is closer than this rests on the faintest details of the audio, and is allowed to vary.
_CLOSE_DB, _CLOSE_SPREAD = 25.0, 0.15
_MAX_DEVIATION = 12.0  # So that a few odd frames, as where two sources meet, decide no mean.
_MIXING_SPREAD = 1.0  # Decibels. The spectra of sources add up only roughly.
_DOUBTED = 0.03  # Below this share of known sound, probabilities fall towards chance.
_DOUBT_SCALE = 1.5

SILENT_FAMILIARITY = -_MAX_DEVIATION
"""Silence is like no class."""


class Calibration(NamedTuple):
    """What held-out sound says of a rule's scores."""

    usual: np.ndarray  #: Classes x the two measures of `Scorer.fits`, on their own sound.
    spreads: np.ndarray  #: Their standard deviations.
    sharpness: float = _UNCALIBRATED_SHARPNESS  #: The factor from scores to logits.
    doubt: float = -np.inf  #: The familiarity below which probabilities fall.

    @classmethod
    def of_fits(cls, fits: np.ndarray, labels: np.ndarray, n_classes: int) -> Self:
        """Start from the fits of held-out sound to its own class.

        A class that has none is given the lowest fit and the widest spread of the others.
        """
        counts = np.bincount(labels, minlength=n_classes)
        usual, spreads = np.zeros((2, n_classes, 2))
        if not (seen := counts > 0).any():
            return cls(usual, spreads + MAX_DB / _MAX_DEVIATION)
        own = [fits[labels == k] for k in np.flatnonzero(seen)]
        usual[seen] = [np.median(each, axis=0) for each in own]
        logs = np.log(np.maximum([each.std(axis=0) for each in own], _LEAST_SPREAD))
        # A few values can lie close together by chance, so spreads are only ever raised.
        pull = _PRIOR_COUNT / (counts[seen, np.newaxis] + _PRIOR_COUNT)
        spreads[seen] = np.exp(logs + pull * np.maximum(np.median(logs, axis=0) - logs, 0))
        spreads = np.maximum(spreads, _CLOSE_SPREAD * (usual - _CLOSE_DB))
        usual[~seen], spreads[~seen] = usual[seen].min(axis=0), spreads[seen].max(axis=0)
        return cls(usual, spreads)

    def extended(
        self, old: np.ndarray, fits: np.ndarray, labels: np.ndarray, n_classes: int
    ) -> Self:
        """Add the fits of more held-out sound. The present classes move to the places `old`.

        A class that has both keeps the lower fit and the wider spread.
        """
        usual = np.tile(self.usual.min(axis=0), (n_classes, 1))
        spreads = np.tile(self.spreads.max(axis=0), (n_classes, 1))
        new, seen = self.of_fits(fits, labels, n_classes), np.unique(labels)
        usual[seen], spreads[seen] = new.usual[seen], new.spreads[seen]
        both = np.isin(old, seen)[:, np.newaxis]
        usual[old] = np.where(both, np.minimum(self.usual, new.usual[old]), self.usual)
        spreads[old] = np.where(both, np.maximum(self.spreads, new.spreads[old]), self.spreads)
        return self._replace(usual=usual, spreads=spreads)

    def sharpened(self, scores: np.ndarray, labels: np.ndarray) -> Self:
        """Take the sharpness at which held-out scores are most likely, classes counting alike."""
        if not len(labels) or scores.shape[1] < 2:
            return self
        scores = scores - scores.max(axis=1, keepdims=True)
        shares = 1 / np.bincount(labels)[labels]
        shares /= shares.sum()
        # As in Platt scaling, one imagined error keeps a few easy rows from implying certainty.
        # It goes to a runner-up that is among the closest.
        error, close = 1 / (len(labels) + 2), np.quantile(np.sort(scores)[:, -2], 0.75)
        true = (1 - error) * shares @ scores[np.arange(len(labels)), labels] + error * close
        losses = (
            shares @ logsumexp(scores[..., np.newaxis] * _SHARPNESS, axis=1) - _SHARPNESS * true
        )
        return self._replace(sharpness=float(_SHARPNESS[np.argmin(losses)]))

    def doubting(self, known_scores: np.ndarray | None) -> Self:
        """Let probabilities fall where the familiarity is below nearly all of these."""
        if known_scores is None or not len(known_scores):
            return self
        return self._replace(doubt=min(float(np.quantile(known_scores, _DOUBTED)), -2.0))

    def familiarity(self, best: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """Return the mean of the standard deviations by which fits exceed their classes' usual."""
        return _deviations(fits, self.usual[best], self.spreads[best])

    def mixed_familiarity(self, shares: np.ndarray, fits: np.ndarray) -> np.ndarray:
        """Return the same for frames that the classes share, whose usual errors add up."""
        each = shares[..., np.newaxis]
        errors = (each * 10 ** (-self.usual / 10)).sum(axis=1)
        mixing = _MIXING_SPREAD * (1 - (each**2).sum(axis=1))
        usual = distortion_db(errors)
        return _deviations(fits, usual, (each * self.spreads).sum(axis=1) + mixing)

    def probabilities(self, scores: np.ndarray, familiarity: np.ndarray) -> np.ndarray:
        """Return a softmax that gives way to chance on foreign sound, but keeps its order."""
        trust = np.exp(np.minimum(familiarity - self.doubt, 0) / _DOUBT_SCALE)[:, np.newaxis]
        return trust * softmax(self.sharpness * scores, axis=1) + (1 - trust) / scores.shape[1]


def _deviations(fits: np.ndarray, usual: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    each = (fits - usual) / spreads
    return _MAX_DEVIATION * np.tanh((each[..., 0] + each[..., 1]) / (2 * _MAX_DEVIATION))
