"""A logarithm for kernels. Unlike the C library's, it vectorises."""

import math

import numpy as np

from .jit import leaf

_ROOT_HALF = int(np.float32(0.5**0.5).view(np.int32))
_PER_OCTAVE = np.float32(10 * math.log10(2))
PER_NEPER = np.float32(10 / math.log(10))


@leaf
def decibels(power: np.float32) -> np.float32:
    """Return ``10 * log10(power)`` of a positive, normal float32, to about its own precision."""
    real, integer = np.float32, np.int32
    bits = real(power).view(integer)
    octaves = integer(bits - _ROOT_HALF) >> 23
    rest = integer(bits - (octaves << 23)).view(real)  # Within a factor of sqrt(2) of 1.
    s = (rest - real(1)) / (rest + real(1))
    z = s * s
    series = real(2) + z * (real(2 / 3) + z * (real(2 / 5) + z * real(2 / 7)))
    return real(integer(octaves)) * _PER_OCTAVE + s * series * PER_NEPER
