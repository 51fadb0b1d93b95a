"""What a kernel classifier learns from the scores of rows while they are held out."""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from ._examples import FOREIGN, Examples, take_turns
from ._regression import ExactRidge, SubsetRidge

_TESTED_ROWS = 2500
_TWIN_DISTANCE = 0.35  # Squared, as a share of the usual one between recordings of the class.
_SHARPNESS = np.geomspace(1, 100, 81)  # Candidates for the factor from scores to logits.
_UNCALIBRATED_SHARPNESS = 5.0
# Familiarity, and the probability that is withheld from the best class there. Foreign sound seldom
# passes 0.73, whatever the classes, and so is seldom given more than 0.9.
_WITHHELD = (0, 0.2, 0.35, 0.73, 0.75), (1, 0.25, 0.11, 0.101, 0)

SHARPER = 2.0
"""What `doubted` withholds already stands for some errors, so its logits are this much larger."""


class HeldOut(NamedTuple):
    """The rows that could be held out, and how the model of the others saw them."""

    rows: np.ndarray
    predictions: np.ndarray
    fitted: np.ndarray  #: The predictions of the model of all rows.
    nearness: np.ndarray  #: The kernel of the nearest centre that has a class.


def sample_groups(examples: Examples, random: np.random.RandomState) -> np.ndarray:
    """Return a mask of the rows to hold out: whole groups, spread over the classes."""
    known = np.flatnonzero(examples.labels != FOREIGN)
    ids, first, sizes = np.unique(examples.groups[known], return_index=True, return_counts=True)
    order = np.argsort(take_turns(examples.labels[known[first]], random), kind="stable")
    sampled = order[np.cumsum(sizes[order]) - sizes[order] < _TESTED_ROWS]
    return np.isin(examples.groups, ids[sampled]) & (examples.labels != FOREIGN)


def hold_out(ridge: ExactRidge | SubsetRidge, examples: Examples, chosen: np.ndarray) -> HeldOut:
    """Hold out each group in turn. `chosen` are the examples that are centres."""
    rows = np.arange(len(examples))[-len(ridge.kernel) :]
    tested, centers = examples.where(rows), examples.where(chosen)
    predictions = np.zeros((len(tested), ridge.coef.shape[1]))
    nearness, usable = np.zeros(len(tested)), np.ones(len(tested), bool)
    twins = _twins(ridge.kernel, tested, centers) if not examples.plain.all() else {}
    # A class without a second group says nothing about how new sound would score.
    for label in np.unique(tested.labels):
        if len(np.unique(examples.groups[examples.labels == label])) < 2:
            usable[tested.labels == label] = False
    for group in np.unique(tested.groups[usable]):
        gone = [group, *twins.get(group, ())]
        block = np.flatnonzero(_among(tested.groups, gone))
        own = tested.groups[block] == group
        predictions[block[own]] = ridge.without(block)[own]
        left = (centers.labels != FOREIGN) & ~_among(centers.groups, gone)
        nearness[block[own]] = ridge.kernel[block[own]].max(axis=1, where=left, initial=0)
    fitted = ridge.kernel @ ridge.coef.astype(ridge.kernel.dtype)
    return HeldOut(rows[usable], predictions[usable], fitted[usable], nearness[usable])


def _among(groups: np.ndarray, few: list[int]) -> np.ndarray:
    """As `np.isin`, whose preparations would take most of the time of holding a group out."""
    return np.equal.outer(few, groups).any(axis=0)


def _twins(kernel: np.ndarray, tested: Examples, centers: Examples) -> dict[int, list[int]]:
    """Find, for each recording, the few of its class that are so alike as to share its origin.

    Takes from one session often come as separate files. Were they to vouch for each other, the
    held-out scores would be higher than those of new sound.
    """
    twins: dict[int, list[int]] = {}
    for label in np.unique(tested.labels[tested.plain]):
        rows = np.flatnonzero(tested.plain & (tested.labels == label))
        columns = np.flatnonzero(centers.plain & (centers.labels == label))
        own, others = tested.groups[rows], centers.groups[columns]
        if not (limit := len(np.unique(others)) // 4):
            continue
        distances = -np.log(np.maximum(kernel[np.ix_(rows, columns)], 1e-30))
        close = _TWIN_DISTANCE * np.median(distances[own[:, np.newaxis] != others])
        for group in np.unique(own):
            typical = np.median(distances[own == group], axis=0)
            order = np.argsort(typical)[: np.count_nonzero(typical < close)]
            found = [other for other in dict.fromkeys(others[order]) if other != group]
            twins.setdefault(group, []).extend(found[:limit])
    return twins


def familiarity(scores: np.ndarray, nearness: np.ndarray) -> np.ndarray:
    """Return the best score of each row, shrunk by its distance from the training rows."""
    return scores.max(axis=1) * nearness


def class_gains(
    held_out: np.ndarray, fitted: np.ndarray, labels: np.ndarray, class_weight: np.ndarray
) -> np.ndarray:
    """Return factors on the scores that do what the class weights could not do in the regression.

    With more features than rows, the regression fits every row whatever its weight, yet a class
    that has few rows scores low on new ones. The gain is the root of the weight, so far as the
    class's rows were fitted by heart, and fades as its held-out rows come to score 1 unaided.
    """
    gains = np.sqrt(np.maximum(class_weight / class_weight[class_weight > 0].min(), 1))
    for label in np.unique(labels):
        new, seen = (scores[labels == label, label].mean() for scores in (held_out, fitted))
        by_heart = np.clip(1.5 * (seen - new) / max(1 - new, 1e-9), 0, 1)
        gains[label] = max(1, min(gains[label] ** by_heart, max(new, 1e-9) ** -2))
    return gains


def doubted(logits: np.ndarray, familiar: np.ndarray) -> np.ndarray:
    """Return log-probabilities, of which unfamiliar rows share a part equally among the classes.

    A softmax alone is sure of any sound that is nearer to one class than to the others.
    """
    n_classes = logits.shape[1]
    shared = np.interp(familiar, *_WITHHELD)[:, np.newaxis] * n_classes / (n_classes - 1)
    shared = np.clip(shared, 1e-30, 0.99)  # The order of the classes stays.
    return np.logaddexp(np.log1p(-shared) + log_softmax(logits, axis=1), np.log(shared / n_classes))


def sharpness(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, plain: np.ndarray
) -> float:
    """Return the factor that makes a softmax of held-out scores most likely."""
    if not len(labels):
        return _UNCALIBRATED_SHARPNESS
    scores, shares = scores - scores.max(axis=1, keepdims=True), weights / weights.sum()
    # As in Platt scaling, one imagined error keeps a few easy rows from implying certainty.
    doubt = 1 / (np.count_nonzero(plain) + 2)
    true = shares @ ((1 - doubt) * scores[np.arange(len(labels)), labels] + doubt * scores.mean(1))

    def loss(index: int) -> float:
        factor = _SHARPNESS[index]
        return float(shares @ np.log(np.exp(factor * scores).sum(axis=1)) - factor * true)

    # The loss is convex, so it rises after its minimum and nowhere before.
    best = bisect_left(range(len(_SHARPNESS) - 1), True, key=lambda i: loss(i + 1) >= loss(i))
    return float(_SHARPNESS[best])
