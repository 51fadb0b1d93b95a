"""Clips, their decoding, and the signal processing beneath the estimators."""

from ._channels import LiveInput, Waveform
from ._clip import CheckedClip, Clip, Span, check_clip, check_clips, check_rate, list_clips
from ._decode import AUDIO_SUFFIXES, CutShortError
from ._header import file_version
from ._identity import fingerprint, join_groups, recording_ids
from ._librosa import import_librosa
from ._mel import MelBank, mel_edges, mel_filters, mel_power, store
from ._passages import loud_windows, read_passages
from ._problems import summarize_problems
from ._read import Resampler, read_blocks, read_channels, read_clip
from ._silence import is_silent, levels
from ._stft import InverseSTFT, hann, magnitude_stft, stft
from ._tidy import tidy
from ._windower import Windower, window_view
from ._write import write_audio

__all__ = [
    "AUDIO_SUFFIXES",
    "CheckedClip",
    "Clip",
    "CutShortError",
    "InverseSTFT",
    "LiveInput",
    "MelBank",
    "Resampler",
    "Span",
    "Waveform",
    "Windower",
    "check_clip",
    "check_clips",
    "check_rate",
    "file_version",
    "fingerprint",
    "hann",
    "import_librosa",
    "is_silent",
    "join_groups",
    "levels",
    "list_clips",
    "loud_windows",
    "magnitude_stft",
    "mel_edges",
    "mel_filters",
    "mel_power",
    "read_blocks",
    "read_channels",
    "read_clip",
    "read_passages",
    "recording_ids",
    "stft",
    "store",
    "summarize_problems",
    "tidy",
    "window_view",
    "write_audio",
]
