"""How high white Gaussian noise ε correlates with the atoms, relative to its own norm.

ε/‖ε‖ is uniform on a sphere, so the chance of maxₓ |⟨φ̂(x), ε⟩| > λ‖ε‖ is the volume of a tube
around the atoms. For `Fourier` this is the Rice bound.
"""

import copy
import itertools
import math
from functools import cached_property

import numpy as np
from scipy import special

from certify.designs import frames
from certify.inputs import Array
from certify.solvers.gridless.scan import Scan

# Quadrature nodes an axis, by dimension.
NODES = {1: 37, 2: 23, 3: 7}
# In deviations. The tail beyond is below 1e-300.
HIGHEST_LEVEL = 40.0
# Two rounds of this many levels, then a straight line in the logarithm, fix the rate to 0.1%.
TRIED_LEVELS = 25
# Row j writes the j-th Euler-characteristic density of a Gaussian field in the tails of
# χ²₁..χ²₅. On the sphere, the tails of beta laws take their place.
DENSITIES = np.array(
    [[1, 0, 0, 0, 0], [0, 1, 0, 0, 0], [-1, 0, 1, 0, 0], [0, -3, 0, 2, 0], [3, 0, -6, 0, 3]]
) / np.array([[2], [2 * np.pi], [4 * np.pi], [4 * np.pi**2], [8 * np.pi**2]])


class NoiseModel:
    """The kind of noise that some data carry.

    Attributes:
        size: The independent real numbers in the noise.
        unknowns: How many of them a fitted spike absorbs.
        copies: How often each appears in the samples.
        mirrored: Whether the samples are real and the atoms complex.
    """

    def __init__(self, scan: Scan, samples: Array | None) -> None:
        operator, self.scan = scan.operator, scan
        count, d = math.prod(operator.shape or (1,)), operator.dimension
        is_complex = operator.is_complex if samples is None else samples.dtype.kind == "c"
        # Real samples of complex atoms show each spike twice, at x and at −x.
        self.mirrored = samples is not None and operator.is_complex and not samples.imag.any()
        # Conjugate-symmetric Fourier coefficients are real data in disguise.
        disguised = not self.mirrored and _is_symmetric(scan, samples)
        self._turning = (is_complex or self.mirrored) and not disguised
        self.size: float = count * (2 if self._turning and not self.mirrored else 1)
        self.unknowns = (d + 1 + self._turning) / (2 if self.mirrored else 1)
        self.copies = 2 if disguised else 1

    def freedom(self, spikes: int) -> float:
        """Return the degrees of freedom left after fitting this many spikes."""
        return self.size - self.unknowns * spikes

    def after(self, spikes: int) -> "NoiseModel":
        """Return the noise that is left once this many fitted spikes are subtracted."""
        rest = copy.copy(self)
        rest.size = max(self.freedom(spikes), 1)
        return rest

    def std(self, norm: float, spikes: int) -> float:
        """Return the deviation of one real component, from a least-squares residual's norm."""
        freedom = self.freedom(spikes)
        return norm / math.sqrt(self.copies * freedom) if freedom > 0 else math.nan

    def lam(self, rate: float) -> float:
        """Return the λ with P(maxₓ |⟨φ̂(x), ε⟩| > λ‖ε‖) = `rate`."""
        return self._level(rate, self.size) / math.sqrt(self.size)

    def deviations(self, rate: float) -> float:
        """Return the u with P(maxₓ |⟨φ̂(x), ε⟩| > uσ) = `rate`, for a known σ."""
        return self._level(rate, math.inf) * math.sqrt(self.copies)

    def _level(self, rate: float, size: float) -> float:
        levels = np.linspace(0, min(HIGHEST_LEVEL, math.sqrt(size)), TRIED_LEVELS)
        for _ in range(2):  # narrow down on the last crossing: the formula holds at high levels
            chances = self._chance(levels, size)
            last = min(np.flatnonzero(chances > rate).max(initial=0), len(levels) - 2)
            low, high = levels[last : last + 2]
            levels = np.linspace(low, high, TRIED_LEVELS)
        above, below = np.log(np.maximum(chances[last : last + 2], np.finfo(float).tiny))
        return float(np.interp(math.log(rate), [below, above], [high, low]))

    def _chance(self, levels: Array, size: float) -> Array:
        volumes, densities = self._volumes, _densities(levels, size)
        if not self._turning:
            return 2 * volumes @ densities[: len(volumes)]
        if not self.mirrored:
            return 2 * np.pi * volumes @ densities[1 : len(volumes) + 1]
        # A real noise meets half of each atom's energy, and all of it at the two real atoms.
        halves = _densities(math.sqrt(2) * levels, size)[1 : len(volumes) + 1]
        share = 0.5 if self.scan.region.wraps[0] else 1.0
        return 2 * np.pi * share * volumes @ halves + 4 * densities[0]

    @cached_property
    def _volumes(self) -> Array:
        """The region's intrinsic volumes in the atoms' metric: 1, …, its whole volume."""
        scan, d = self.scan, self.scan.operator.dimension
        last = np.array(scan.shape) - 1 + scan.region.wraps
        edges = scan.at(np.linspace(0, last, NODES[d] + 1))
        nodes = np.concatenate([edges[:1], (edges[1:] + edges[:-1]) / 2, edges[-1:]])
        inside, ends = np.zeros(nodes.shape), np.zeros(len(nodes))
        inside[1:-1], ends[[0, -1]] = np.diff(edges, axis=0), 0.5
        points = np.stack(np.meshgrid(*nodes.T, indexing="ij"), axis=-1)
        metric = frames.geometry(scan.operator, points).metric
        volumes = np.eye(d + 1)[0]
        for count in range(1, d + 1):
            for face in map(list, itertools.combinations(range(d), count)):
                total = np.sqrt(np.maximum(np.linalg.det(metric[..., face, :][..., face]), 0))
                for axis in reversed(range(d)):
                    total = total @ (inside[:, axis] if axis in face else ends)
                volumes[count] += total
        return volumes


def _densities(levels: Array, size: float) -> Array:
    k = np.arange(1, 6)[:, None]
    if math.isinf(size):
        return DENSITIES @ special.chdtrc(k, levels**2)
    rest = np.maximum(1 - levels**2 / size, 0)
    return DENSITIES @ special.betainc(np.maximum(size - k, 1e-9) / 2, k / 2, rest)


def _is_symmetric(scan: Scan, samples: Array | None) -> bool:
    band = getattr(scan.operator, "frequencies", None)
    if samples is None or band is None or (band != -band[::-1]).any():
        return False
    return bool(np.abs(samples - samples[::-1].conj()).max() <= 1e-9 * np.abs(samples).max())
