"""Turning a clip into mono float32 samples at a chosen rate.

A clip is a path, a ``(waveform, sr)`` pair, or a bare waveform at a rate known from elsewhere.
`read_blocks` is the only reader; whole clips are its blocks joined.
"""

import hashlib
import os
import time
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import soundfile
import soxr
from numpy.typing import ArrayLike, NDArray

Waveform: TypeAlias = NDArray[np.float32]

MIN_RATE, MAX_RATE = 100, 2_000_000
MAX_CHANNELS = 64
_BLOCK = 65_536

# Suffixes of audio that libsndfile does not decode, with the reason to give.
_COMPRESSED = "this format is not supported; convert the file to WAV or FLAC, e.g. with ffmpeg"
UNSUPPORTED = {
    **dict.fromkeys((".aac", ".m4a", ".m4b", ".mp4"), f"AAC/M4A: {_COMPRESSED}"),
    **dict.fromkeys((".3gp", ".ac3", ".amr", ".ape", ".mka", ".webm", ".wma", ".wv"), _COMPRESSED),
    **dict.fromkeys((".pcm", ".raw"), "raw audio has no header to give its rate and encoding"),
}


@dataclass(frozen=True, eq=False)
class CheckedClip:
    """A clip that is known to open. Every function that takes a clip takes one of these."""

    source: str | NDArray[Any]  #: An absolute path, or an array of samples x channels.
    sr: int  #: The clip's own rate.
    n_samples: int  #: As a file's header states it: too high for some files that were cut short.
    name: str  #: What to call the clip in a message.

    @property
    def duration(self) -> float:
        """Length in seconds."""
        return self.n_samples / self.sr


Clip: TypeAlias = str | os.PathLike[str] | tuple[ArrayLike, int] | ArrayLike | CheckedClip


class Resampler:
    """Change the rate of a stream. The samples do not depend on how it is cut into blocks."""

    def __init__(self, sr_in: int, sr_out: int) -> None:
        self._stream = None if sr_in == sr_out else soxr.ResampleStream(sr_in, sr_out, 1)

    def push(self, block: Waveform) -> Waveform:
        """Return the samples that `block` completes, which may be none."""
        return block if self._stream is None else self._stream.resample_chunk(block)

    def flush(self) -> Waveform:
        """End the stream and return the samples that were held back."""
        nothing = np.empty(0, np.float32)
        return nothing if self._stream is None else self._stream.resample_chunk(nothing, last=True)


def check_rate(sr: Any) -> int:
    """Return a sample rate as an int."""
    if not isinstance(sr, Real) or not MIN_RATE <= float(sr) <= MAX_RATE or float(sr) % 1:
        raise ValueError(
            f"sr must be a whole number of Hz from {MIN_RATE} to {MAX_RATE:,}, got {sr!r}"
        )
    return int(float(sr))


def as_samples(waveform: Any) -> NDArray[Any]:
    """View a waveform as samples x channels. Channels lie along the shorter axis."""
    samples = np.asarray(waveform)
    if samples.dtype.kind not in "fiu":
        raise ValueError(f"a waveform holds real numbers, got dtype {samples.dtype}")
    if samples.ndim == 1:
        return samples[:, None]
    if samples.ndim != 2 or min(samples.shape) > MAX_CHANNELS:
        raise ValueError(
            "a waveform has the shape (samples,), (samples, channels) or (channels, samples) "
            f"with at most {MAX_CHANNELS} channels, got {samples.shape}"
        )
    return samples.T if samples.shape[0] < samples.shape[1] else samples


def mix_down(samples: NDArray[Any]) -> Waveform:
    """Average samples x channels into a new array, with 8 to 32-bit PCM scaled to [-1, 1)."""
    n_channels, dtype = samples.shape[1], samples.dtype
    with np.errstate(over="ignore", invalid="ignore"):
        mono = samples[:, 0].astype(np.float32)
        for channel in range(1, n_channels):  # Many times as fast as a mean over a short axis.
            mono += samples[:, channel]
    if n_channels > 1:
        mono /= n_channels
    if dtype.kind in "iu" and dtype.itemsize <= 4:
        mono /= 2.0 ** (8 * dtype.itemsize - 1)
        if dtype.kind == "u":
            mono -= 1
    if not np.isfinite(mono).all():
        cause = "NaN" if np.isnan(samples).any() else "infinity or values too large for float32"
        raise ValueError(f"the audio contains {cause}")
    return mono


def check_clip(clip: Clip, sr: int | None = None, *, name: str = "the clip") -> CheckedClip:
    """Check a clip without decoding it all. `sr` is the rate of a bare waveform."""
    if isinstance(clip, CheckedClip):
        return clip
    try:
        if isinstance(clip, str | os.PathLike):
            name = os.fsdecode(clip)
            return _check_file(name)
        waveform, rate = _with_rate(clip, sr)
        samples = as_samples(waveform)
        if rate is None:
            raise ValueError(
                "a bare waveform has no sample rate; pass (waveform, sr) pairs, as in "
                "fit([(waveform, 16000), ...], y), or set it, as in MagnitudeSTFT(sr=16000)"
            )
        if not samples.size:
            raise ValueError("the waveform is empty")
        if samples.dtype.kind == "f":
            for start in range(0, len(samples), _BLOCK):
                mix_down(samples[start : start + _BLOCK])
        return CheckedClip(samples, check_rate(rate), len(samples), name)
    except ValueError as error:
        raise ValueError(f"Cannot read {name}: {error}.") from None


def check_clips(clips: Iterable[Clip], sr: int | None = None) -> list[CheckedClip]:
    """Check a collection of clips. One error names every clip that cannot be read."""
    checked, problems = [], []
    for index, clip in enumerate(_as_list(clips)):
        try:
            checked.append(check_clip(clip, sr, name=f"clip {index}"))
        except ValueError as error:
            problems.append(str(error))
    if len(problems) > 1:
        problems.insert(0, f"{len(problems)} of {len(problems) + len(checked)} clips are unusable.")
    if problems:
        raise ValueError("\n".join(problems))
    return checked


def read_blocks(clip: Clip, sr: int) -> Iterator[Waveform]:
    """Yield a clip at the rate `sr` in non-empty blocks, in memory independent of its length."""
    clip = check_clip(clip, sr)
    resampler = Resampler(clip.sr, sr)
    size = max(1, min(_BLOCK, _BLOCK * clip.sr // sr))
    try:
        for samples in _native_blocks(clip, size):
            if len(block := resampler.push(mix_down(samples))):
                yield block
    except ValueError as error:
        raise ValueError(f"Cannot read {clip.name}: {error}.") from None
    if len(block := resampler.flush()):
        yield block


def read_clip(clip: Clip, sr: int) -> Waveform:
    """Return a whole clip as the estimators hear it: mono, float32 and at one rate.

    Parameters
    ----------
    clip : path, (waveform, sr) or waveform
        The recording. A bare waveform is taken to have the rate `sr` already.
    sr : int
        The sample rate of the result, in Hz.

    Returns
    -------
    ndarray of shape (n_samples,)
        A new array.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_sparseaudio import read_clip
    >>> read_clip((np.zeros((44100, 2), np.int16), 44100), 8000).shape
    (8000,)
    """
    return np.concatenate([np.empty(0, np.float32), *read_blocks(clip, check_rate(sr))])


def fingerprint(clip: CheckedClip) -> bytes:
    """Return a hash that copies of a file or of a waveform share, and other clips do not."""
    if not isinstance(clip.source, str):
        digest = hashlib.sha256(repr((clip.sr, clip.source.shape, clip.source.dtype.str)).encode())
        digest.update(np.ascontiguousarray(clip.source).data)
        return digest.digest()
    try:
        with open(clip.source, "rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise ValueError(f"Cannot read {clip.name}: {error.strerror}.") from None


def _with_rate(clip: Any, sr: int | None) -> tuple[Any, Any]:
    """Unpack a pair, or pair a bare waveform with `sr`."""
    is_container = isinstance(clip, tuple | list) or (
        isinstance(clip, np.ndarray) and clip.dtype == object and clip.ndim == 1
    )
    if is_container and len(clip) == 2 and np.ndim(clip[0]) > 0 and np.ndim(clip[1]) == 0:
        return clip[0], clip[1]
    if is_container and len(clip) == 2 and np.ndim(clip[0]) == 0 and np.ndim(clip[1]) > 0:
        raise ValueError("a pair is (waveform, sr), not (sr, waveform)")
    return clip, sr


def _as_list(clips: Any) -> list[Any]:
    """List the clips in a sequence, array or column, and refuse one clip on its own."""
    if hasattr(clips, "__array__"):
        clips = np.asarray(clips)
        if clips.ndim == 2 and clips.shape[1] == 1 and clips.dtype.kind in "OUT":
            clips = clips[:, 0]
    alone = isinstance(clips, str | os.PathLike | CheckedClip) or not np.iterable(clips)
    if isinstance(clips, np.ndarray) and clips.dtype.kind in "fiu":
        # Rows are waveforms, unless they are so short that they must be samples of channels.
        alone = clips.ndim < 2 or (clips.ndim == 2 and clips.shape[1] <= min(8, len(clips)))
    if not alone:
        clips = list(clips)
        alone = any(isinstance(clip, Real) for clip in clips[:2])
    if alone:
        raise ValueError(
            "Expected a list of clips, got a single clip or value. Wrap it in a list, as in "
            "predict([(waveform, sr)]) or predict(['a.wav']); for a folder, use "
            "load_folder(path).clips."
        )
    if not clips:
        raise ValueError("Expected at least one clip, got none.")
    return clips


class _SequentialFile(soundfile.SoundFile):
    """A file that is read from start to end.

    soundfile seeks after each read of a seekable file. That corrupts MP3 at every block's edge and
    fails on a FLAC file that does not state its length.
    """

    def seekable(self) -> bool:
        return False


def _open(path: str) -> soundfile.SoundFile:
    try:
        with open(path, "rb") as file:  # libsndfile would only say "System error".
            if not file.read(1):
                raise ValueError("the file is empty")
        # Bytes let a name that is not valid UTF-8 through; Windows needs text.
        return _SequentialFile(path if os.name == "nt" else os.fsencode(path))
    except OSError as error:
        raise ValueError(str(error.strerror).lower()) from None
    except (soundfile.LibsndfileError, TypeError) as error:  # TypeError: the name ends in .raw.
        detail = getattr(error, "error_string", str(error)).rstrip(".")
        cause = f"it is not audio in a format that libsndfile decodes ({detail})"
        raise ValueError(UNSUPPORTED.get(os.path.splitext(path)[1].lower(), cause)) from None


def _decode(file: soundfile.SoundFile, size: int) -> Iterator[NDArray[np.float32]]:
    """Yield samples x channels for as long as the file decodes."""
    size = min(size, max(1, 8 * _BLOCK // file.channels))
    n_decoded = 0
    while True:
        # A read that fails does not say how far it came; the NaNs that it leaves do.
        buffer = np.full((size, file.channels), np.nan, np.float32)
        try:
            samples = file.read(out=buffer)
        except soundfile.LibsndfileError as error:
            samples = buffer[~np.isnan(buffer[:, -1])]
            n_decoded += len(samples)
            if not n_decoded:
                raise ValueError(f"no audio can be decoded ({error.error_string})") from None
            warnings.warn(
                f"{os.fsdecode(file.name)} is damaged or was cut short; using its first "
                f"{n_decoded / file.samplerate:.2f} s.",
                stacklevel=1,
            )
            yield samples
            return
        if not len(samples):
            break
        n_decoded += len(samples)
        yield samples
    if not n_decoded:
        raise ValueError("the file holds no samples")


def _native_blocks(clip: CheckedClip, size: int) -> Iterator[NDArray[Any]]:
    if isinstance(source := clip.source, str):
        with _open(source) as file:
            if file.samplerate != clip.sr:
                raise ValueError("its sample rate has changed; clear any Pipeline memory")
            yield from _decode(file, size)
    else:
        for start in range(0, len(source), size):
            yield source[start : start + size]


def file_version(path: str) -> tuple[int, int, int, int]:
    """Return numbers that change when a file does. The last is when it did, in nanoseconds."""
    status = os.stat(path)
    changed = max(status.st_mtime_ns, status.st_ctime_ns)
    return status.st_ino, status.st_size, status.st_mtime_ns, changed


def _check_file(path: str) -> CheckedClip:
    try:
        version = file_version(path)
    except OSError as error:
        raise ValueError(str(error.strerror).lower()) from None
    # Cross-validation checks each file in every fold, and opening a compressed one is slow. A file
    # that has just been written could change again within the resolution of its time stamps.
    settled = time.time() - version[-1] / 1e9 > 3
    absolute = os.path.abspath(path)
    header = _header if settled else _header.__wrapped__
    return CheckedClip(absolute, *header(absolute, version), path)


@lru_cache(maxsize=16_384)
def _header(path: str, version: tuple[int, ...]) -> tuple[int, int]:
    """Return the rate and the length of a file that decodes."""
    with _open(path) as file:
        sr, n_samples = check_rate(file.samplerate), file.frames
        # Only floats can be NaN, and they are quick to scan. 2**63 - 1 means "length unknown".
        if file.subtype in ("FLOAT", "DOUBLE") or n_samples == 2**63 - 1:
            n_samples = sum(len(mix_down(samples)) for samples in _decode(file, _BLOCK))
        else:
            next(_decode(file, 1))
    return sr, n_samples
