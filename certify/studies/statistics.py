"""How sure a counted rate is."""

import numpy as np
from numpy.typing import ArrayLike

from certify.inputs import Array

CONFIDENCE = 0.95
MAX_TRIALS = 1_000_000


def binomial_interval(successes: ArrayLike, trials: ArrayLike) -> tuple[Array, Array]:
    """Return the Clopper–Pearson interval (low, high), elementwise.

    It covers the true rate at least as often as `CONFIDENCE`, even near 0 and 1. With no trials
    it is [0, 1].
    """
    from scipy.special import betaincinv

    hits, misses = np.asarray(successes), np.subtract(trials, successes)
    tail = (1 - CONFIDENCE) / 2
    low = np.where(hits > 0, betaincinv(np.maximum(hits, 1), misses + 1, tail), 0.0)
    high = np.where(misses > 0, betaincinv(hits + 1, np.maximum(misses, 1), 1 - tail), 1.0)
    return low, high
