"""Provides fixed random draws, so that the same evidence always gives the same interval.

Row 0 of every array of draws is the estimate itself; the other rows are what a repeat of the
measurement might have given.
"""

from functools import cache

import numpy as np

from bench.core.request_records import Floats

DRAWS = 600


@cache
def noise(stream: int) -> Floats:
    """Returns standard normal draws, in mirrored pairs so that they are centred.

    Each `stream` is an independent set.
    """
    half = np.random.RandomState(stream).standard_normal(DRAWS // 2)
    draws = np.concatenate([half, -half])
    draws[0] = 0
    return draws


def recurrence(seen: float, stream: int) -> Floats:
    """Returns draws of a factor on how often something happens, given how often it was seen.

    It is a gamma distribution, by Wilson and Hilferty's cube, with Jeffreys's prior.
    """
    shape = seen + 0.5
    cube_root = 1 - 1 / (9 * shape) + noise(stream) / (3 * np.sqrt(shape))
    draws: Floats = shape / seen * np.maximum(cube_root, 0) ** 3
    draws[0] = 1
    return draws
