"""How high white Gaussian noise ε correlates with the atoms.

The chance that a smooth χ field exceeds a level is about the expected Euler characteristic of the
set where it does: in 1-D, Rice's formula. With σ unknown, ε/‖ε‖ is uniform on a sphere. The same
formula, with beta laws in place of χ², is then the volume of a tube around the atoms.
"""

import copy
import itertools
import math
from collections.abc import Callable
from functools import cached_property, partial
from weakref import WeakKeyDictionary

import numpy as np
from scipy import special

from certify.inputs import Array
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.signal import Samples

# Quadrature nodes an axis, by dimension.
NODES = {1: 37, 2: 23, 3: 7}
# In deviations. The tail beyond is below 1e-300.
HIGHEST_LEVEL = 40.0
# Two rounds of this many levels, then a straight line in the logarithm, fix the rate to 0.1%.
TRIED_LEVELS = 25
# Correlations are real if their imaginary parts are below this share, at these points of a region.
REAL_SHARE, PROBES = 1e-9, np.array([[0.236], [0.618]])


def threshold(
    lengths: Array, periodic: tuple[bool, ...], freedom: int, rate: float, points: float = math.inf
) -> float:
    """Return u with P(max over a box of a smooth χ field > u) ≈ rate.

    Args:
        lengths: The box's sides, in kernel widths.
        periodic: Which sides wrap around.
        freedom: The number of real unit Gaussians whose norm the field is.
        rate: The probability of a false alarm.
        points: The number of points at which the field is seen. Few need only the union bound.
    """
    volumes = np.ones(1)
    for length, wraps in zip(lengths, periodic, strict=True):
        volumes = np.convolve(volumes, [0.0 if wraps else 1.0, length])
    # The number of excursions is about Poisson.
    level = _crossing(partial(_excursions, volumes, freedom), -math.log1p(-rate), HIGHEST_LEVEL)
    least, most = np.sqrt(special.chdtri(freedom, [rate, rate / points]))
    return float(np.clip(level, least, most))


class NoiseModel:
    """The kind of noise that some data carry.

    Attributes:
        size: The independent real numbers in the noise.
        unknowns: How many of them a fitted spike absorbs.
        copies: How often each appears in the samples.
        mirrored: Whether the samples are real and the atoms complex.
        turns: Whether its correlation with an atom has any phase, and not only a sign.
        bounds: The bounds on its deviation already drawn from residuals.
    """

    def __init__(self, scan: Scan, samples: Array | None) -> None:
        operator, self.scan = scan.operator, scan
        count, d = math.prod(operator.shape or (1,)), operator.dimension
        is_complex = operator.is_complex if samples is None else bool(samples.imag.any())
        # Real samples of complex atoms show each spike twice, at x and at −x.
        self.mirrored = samples is not None and operator.is_complex and not is_complex
        # Conjugate-symmetric Fourier coefficients are real data in disguise.
        disguised = operator.is_complex and is_complex and _correlates_really(scan, samples)
        self.turns = (is_complex or self.mirrored) and not disguised
        self.size: float = count * (2 if self.turns and not self.mirrored else 1)
        self.unknowns = (d + 1 + self.turns) / (2 if self.mirrored else 1)
        self.copies = 2 if disguised else 1
        self.bounds: WeakKeyDictionary[Samples, float] = WeakKeyDictionary()

    def freedom(self, spikes: int) -> float:
        """Return the degrees of freedom left after fitting this many spikes."""
        return self.size - self.unknowns * spikes

    def after(self, spikes: int) -> NoiseModel:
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
        return _crossing(partial(self._chance, size), rate, min(HIGHEST_LEVEL, math.sqrt(size)))

    def _chance(self, size: float, levels: Array) -> Array:
        if not self.mirrored:
            return _excursions(self._volumes, 1 + self.turns, levels, size)
        # A real noise meets half of each atom's energy, and all of it at the two real atoms.
        halves = _excursions(self._volumes, 2, math.sqrt(2) * levels, size)
        share = 0.5 if self.scan.region.wraps[0] else 1.0
        return share * halves + 2 * _excursions(np.ones(1), 1, levels, size)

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
        metric = scan.metric(points)
        volumes = np.eye(d + 1)[0]
        for count in range(1, d + 1):
            for face in map(list, itertools.combinations(range(d), count)):
                total = np.sqrt(np.maximum(np.linalg.det(metric[..., face, :][..., face]), 0))
                for axis in reversed(range(d)):
                    total = total @ (inside[:, axis] if axis in face else ends)
                volumes[count] += total
        return volumes


def _excursions(volumes: Array, freedom: int, levels: Array, size: float = math.inf) -> Array:
    """Return the expected Euler characteristic of a χ field above each level.

    That is Σⱼ volumes[j]·(2π)^(−j/2)·(−d/du)ʲ T_freedom(u), where Tₖ is the tail of χₖ, T₀ = 0, and
    −Tₖ′ = √2·Γ((k + 1)/2)/Γ(k/2)·(Tₖ₊₁ − Tₖ₋₁). A finite `size` is that of a noise of norm √size.
    """
    k = np.arange(1, freedom + len(volumes))
    derivative = (np.eye(len(k), k=1) - np.eye(len(k), k=-1)) * special.poch(k / 2, 0.5)[:, None]
    density, weights = np.eye(len(k))[freedom - 1], np.zeros(len(k))
    for volume in volumes:
        weights += volume * density
        density = density @ derivative / math.sqrt(math.pi)
    if math.isinf(size):
        return weights @ special.chdtrc(k[:, None], levels**2)
    rest, halves = np.maximum(1 - levels**2 / size, 0), k[:, None] / 2
    return weights @ special.betainc(np.maximum(size / 2 - halves, 1e-9), halves, rest)


def _crossing(chance: Callable[[Array], Array], rate: float, highest: float) -> float:
    """Return the last level at which `chance` falls through `rate`: it is true at high levels."""
    levels = np.linspace(0, highest, TRIED_LEVELS)
    for _ in range(2):
        chances = chance(levels)
        last = min(np.flatnonzero(chances > rate).max(initial=0), len(levels) - 2)
        low, high = levels[last : last + 2]
        levels = np.linspace(low, high, TRIED_LEVELS)
    above, below = np.log(np.maximum(chances[last : last + 2], np.finfo(float).tiny))
    return float(np.interp(math.log(rate), [below, above], [high, low]))


def _correlates_really(scan: Scan, samples: Array | None) -> bool:
    if samples is None:
        return False
    region = scan.region
    values = scan.operator.correlate(samples, region.start + PROBES * (region.stop - region.start))
    return bool(np.abs(values.imag).max() < REAL_SHARE * np.abs(values.real).max())
