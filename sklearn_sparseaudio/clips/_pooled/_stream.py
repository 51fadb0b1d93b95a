"""Scores over time from a pooled model, which codes each sample once."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ..._kernels.pooling import N_LAGS, summarize
from ..._kernels.sliding import loud_parts, pool_ranges
from ...audio import Waveform
from ...preprocessing import PatchStream
from ...utils import transform_through
from .._scores import Listening, Scores, ScoreStream
from ._pooling import kinds_of, region_bounds

if TYPE_CHECKING:
    from ._encoder import ClipEncoder

_LONGEST_WINDOW, _STEP = 2.0, 0.025  # Seconds.
_HOPS_PER_WINDOW = 4
_HOPS_OF_MEMORY = 2  # That set the levels. With more, a loud source would linger in the next.
_MIDDLE_SHARE = 0.6
# Known sound in a stream has this share of a clip's familiarity, and its lowest 5% at most this.
_FOR_EVENTS, _FOR_TIMELINES = (1.0, 0.5), (0.8, 0.43)
_BATCH_HOPS, _BATCH_SAMPLES = 32, 2**18


def open_windows(encoder: "ClipEncoder", listening: Listening) -> ScoreStream | None:
    """Return a stream, if the encoder lies between mel patches and a classifier."""
    before, after = listening.before, listening.after
    if len(before) == 1 and before[0].banks() and after and hasattr(after[-1], "classes_"):
        return WindowStream(encoder, listening)
    return None


class WindowStream(ScoreStream):
    """At each hop, a window and its middle hop are pooled from the same codes into one row.

    The whole window is recognised more reliably. But where two sources meet it goes to the more
    striking one, or to a third that resembles their mix, so the middle has its own share.
    """

    def __init__(self, encoder: "ClipEncoder", listening: Listening) -> None:
        (transformer,), (*self._between, self._classifier) = listening.before, listening.after
        limits = (
            _LONGEST_WINDOW,
            encoder.window_,
            encoder.longest_duration_ or encoder.clip_duration_,
        )
        seconds = (listening.window or min(filter(None, limits))) / _HOPS_PER_WINDOW
        self.classes = self._classifier.classes_
        self.step = max(2, round(transformer.sr_ * min(_STEP, seconds)))
        self.reach = max(1, round(seconds * transformer.sr_ / self.step))
        if listening.familiarity:
            self.known_scores = _known_scores(self._classifier, events=listening.overlapping)
        self._encoder, self._hop = encoder, self.step * self.reach
        self._patches = PatchStream(transformer, self._hop, _HOPS_OF_MEMORY, _HOPS_PER_WINDOW)
        self._codes = [_Codes(encoder, index) for index in range(len(self._patches.scales))]
        framing = np.array([[scale.span, scale.stride] for scale in self._patches.scales])
        self._span, self._stride = framing.T[..., np.newaxis, np.newaxis]
        self._finest = int(self._span.argmin())  # The scale that tells what is silent.
        self._trim = 0.0 if transformer.trim_db is None else 10 ** (-transformer.trim_db / 20)
        self._waiting = [np.empty(0, np.float32)]
        self._n_received = self._n_taken = self._n_scored = 0  # Samples, samples and hops.
        self._ended = False
        self._latest = None if listening.overlapping else 0.0  # The last hop's familiarity.

    def push(self, samples: Waveform) -> Scores:
        self._waiting.append(samples.copy())
        self._n_received += len(samples)
        parts = []
        if ready := (self._n_received - self._n_taken) // self._hop * self._hop:
            samples = np.concatenate(self._waiting)
            self._waiting = [samples[ready:].copy()]
            size = self._hop * max(1, min(_BATCH_HOPS, _BATCH_SAMPLES // self._hop))
            parts = [self._take(samples[i : min(i + size, ready)]) for i in range(0, ready, size)]
        return self._joined(parts)

    def flush(self) -> Scores:
        self._ended, rest, parts = True, np.concatenate(self._waiting), []
        n_steps = -(-self._n_received // self.step) - self._n_scored * self.reach
        while self._n_scored * self._hop < self._n_received:
            parts.append(self._take(np.pad(rest, (0, _HOPS_PER_WINDOW * self._hop - len(rest)))))
            rest = rest[:0]
        return Scores._make(f if f is None else f[:n_steps] for f in self._joined(parts))

    def _joined(self, parts: list[Scores | None]) -> Scores:
        scored = [part for part in parts if part is not None]
        return Scores.join(scored) if scored else Scores(np.empty((0, len(self.classes))))

    def _take(self, samples: Waveform) -> Scores | None:
        """Code whole hops, and score those whose windows that completes."""
        n_real = min(len(samples), max(0, self._n_received - self._n_taken))
        self._n_taken += len(samples)
        for codes, new in zip(self._codes, self._patches.push(samples, n_real), strict=True):
            codes.extend(*new)
        hops = np.arange(self._n_scored, -(-min(self._n_taken, self._n_received) // self._hop))
        ranges = self._coded(self._ranges(hops))
        trimmed = self._coded(self._trimmed(ranges))
        if not (n_hops := trimmed.shape[2]):
            return None
        self._n_scored += n_hops
        rows = self._pooled(trimmed.reshape(2, len(self._codes), -1))
        for codes, first in zip(self._codes, ranges[0, :, n_hops - 1].min(axis=1), strict=True):
            codes.forget(first)
        return self._scores(rows)

    def _ranges(self, hops: np.ndarray) -> np.ndarray:
        """Return (first and stop) x scales x hops x (window and middle), in patches.

        A window has the patches that lie within it, as a clip does, and the middle those whose
        centres do. Each has at least the patch that is nearest to its own centre.
        """
        span, stride = self._span, self._stride
        centres = ((hops + 0.5) * self._hop)[:, np.newaxis] - span / 2
        lengths = np.maximum(span * [-1, 0] + [_HOPS_PER_WINDOW * self._hop, self._hop], stride)
        return np.ceil((centres + np.stack([-lengths, lengths]) / 2) / stride).astype(np.intp)

    def _coded(self, ranges: np.ndarray) -> np.ndarray:
        """Keep ranges within the stream, and return the hops up to the first that must wait."""
        n_patches = np.maximum((self._n_received - self._span) // self._stride + 1, 1)
        ranges[0] = np.maximum(ranges[0], 0)
        if self._ended:
            ranges = np.minimum(ranges, [n_patches - 1, n_patches])
        ranges[1] = np.maximum(ranges[1], ranges[0] + 1)
        coded = np.array([codes.stop for codes in self._codes])[:, np.newaxis, np.newaxis]
        ready = (ranges[1] <= coded).all(axis=(0, 2))
        return ranges[:, :, : len(ready) if ready.all() else ready.argmin()]

    def _trimmed(self, ranges: np.ndarray) -> np.ndarray:
        """Cut the quiet ends off each window, as those of a clip are.

        A sound that is shorter than a patch gets the one that starts with it. A middle that lies
        in a quiet end is judged alone.
        """
        window = ranges[:, self._finest, :, 0]
        first, stop = self._codes[self._finest].loud_parts(window, self._trim)[..., np.newaxis]
        begins, ends = np.array([first, stop]) != window[..., np.newaxis]
        if not (begins | ends).any():
            return ranges
        span, stride = self._span[self._finest], self._stride[self._finest]
        onsets, offsets = (first - 0.5) * stride + span, (stop - 0.5) * stride
        lowest = np.where(begins & (first < stop), np.rint(onsets / self._stride), 0)
        lowest = np.maximum(lowest, ranges[0].min(axis=2, keepdims=True))
        highest = np.where(ends, (offsets - self._span) // self._stride + 1, np.inf)
        highest = np.maximum(highest, lowest + 1)
        trimmed = np.clip(ranges, [lowest, lowest + 1], [highest - 1, highest]).astype(np.intp)
        middle = ranges[:, self._finest, :, 1:]
        return np.where((middle[0] < stop) & (first < middle[1]), trimmed, ranges[..., 1:])

    def _pooled(self, ranges: np.ndarray) -> np.ndarray:
        """Return a row for each hop, from (first and stop) x scales x its two ranges in turn."""
        values, heard = [], []
        for index, codes in enumerate(self._codes):
            statistics, sounding = codes.pool(ranges[:, index])
            values.append(statistics)
            heard.append(sounding)
        rows = np.concatenate(values, axis=1)
        sounding = heard[self._finest].reshape(-1, 2)
        shares = sounding * np.array([1 - _MIDDLE_SHARE, _MIDDLE_SHARE], np.float32)
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-3)
        return (rows[::2] * shares[:, :1] + rows[1::2] * shares[:, 1:]) * self._encoder.scale_

    def _scores(self, rows: np.ndarray) -> Scores:
        votes, familiarity = np.zeros((len(rows), len(self.classes))), np.zeros(len(rows))
        if (sounding := rows.any(axis=1)).any():
            votes[sounding], familiarity[sounding] = self._classify(rows[sounding])
        if self._latest is not None:
            # Where two known sounds meet, neither is familiar, so familiarity lasts a hop longer.
            before, self._latest = np.r_[self._latest, familiarity[:-1]], familiarity[-1]
            familiarity = np.maximum(familiarity, before)
        # In float32, nothing is left of rounding that depends on the size of the batch.
        fields = [votes] if self.known_scores is None else [votes, familiarity]
        return Scores(*(f.astype(np.float32).astype(float).repeat(self.reach, 0) for f in fields))

    def _classify(self, rows: np.ndarray) -> tuple[np.ndarray, Any]:
        """Return the probabilities, or else 1 for the predicted class, and the familiarity."""
        classifier, judges = self._classifier, hasattr(self._classifier, "judge")
        if self._between or not judges:
            rows = transform_through(self._between, rows.astype(np.float64))
        if judges and (found := classifier.judge(rows)).probabilities is not None:
            return found.probabilities, 0 if found.familiarity is None else found.familiarity
        if hasattr(classifier, "predict_proba"):
            return np.asarray(classifier.predict_proba(rows)), 0
        return np.asarray(classifier.predict(rows))[:, np.newaxis] == self.classes, 0


def _known_scores(classifier: Any, *, events: bool) -> np.ndarray | None:
    """Return the familiarity that known sound has in a stream.

    An event is found if its best moments score as a whole clip does. A timeline must label the
    other moments too. And however sure a model is of clips, windows that cut sounds are not.
    """
    whole = getattr(classifier, "known_scores_", None)
    if whole is None:
        return None
    share, ceiling = _FOR_EVENTS if events else _FOR_TIMELINES
    return whole * min(share, ceiling / max(np.quantile(whole, 0.05), 1e-9))


class _Codes:
    """The codes and amplitudes of one scale's latest patches, up to the patch `stop`."""

    def __init__(self, encoder: "ClipEncoder", scale: int) -> None:
        self._encoder, self._scale, self.stop = encoder, scale, 0
        self._bounds = region_bounds(encoder.frame_shapes_[scale][0], encoder.n_regions)
        self._codes: np.ndarray = np.empty(0)
        self._amplitudes = np.empty(0)

    def extend(self, patches: np.ndarray, amplitudes: np.ndarray) -> None:
        if len(patches):
            parts = [self._codes] * bool(len(self._codes)) + [
                self._encoder.code(self._scale, patches, steady=True)
            ]
            self._codes = np.concatenate(parts, dtype=np.float32)
            self._amplitudes = np.concatenate([self._amplitudes, amplitudes])
            self.stop += len(patches)

    def forget(self, first: int) -> None:
        """Drop the patches before this one."""
        kept = slice(first - self.stop + len(self._codes), None)
        self._codes, self._amplitudes = self._codes[kept], self._amplitudes[kept]

    def loud_parts(self, ranges: np.ndarray, share: float) -> np.ndarray:
        """Return firsts and stops without the ends that are under a share of the range's peak."""
        shift = self.stop - len(self._codes)
        return loud_parts(self._amplitudes, np.subtract(ranges, shift, order="C"), share) + shift

    def pool(self, ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return ranges x features, and which ranges have sound."""
        encoder, n_ranges, n_regions = self._encoder, ranges.shape[1], len(self._bounds) - 1
        moments = np.zeros((n_ranges, 3, n_regions, 2, self._codes.shape[2]))
        products = np.zeros((n_ranges, n_regions, N_LAGS))
        ranges = np.subtract(ranges, self.stop - len(self._codes), order="C")
        power = float(encoder.weight_power)
        counts = pool_ranges(
            self._codes, self._amplitudes, ranges, self._bounds, power, moments, products
        )
        kinds, signed = kinds_of(tuple(encoder.pooling)), encoder.signed_[self._scale]
        return summarize(moments, counts, products, kinds, 1 + signed), counts > 0
