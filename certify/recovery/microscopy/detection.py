"""Where emitters may be: SR-Lasso on the whitened residual, solved patch by patch."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from certify.designs.base import Design, Observation
from certify.errors import InputError
from certify.inputs import Array
from certify.recovery.microscopy.scene import Scene
from certify.recovery.microscopy.spot import PARAMETERS, Spot
from certify.solvers.group_lasso import minimize

# λ in deviations of the noise. It is lenient, since the fit makes the final decision.
LAM, TAU, TOLERANCE = 4.0, 0.9, 1e-6
GROUP = 3
# Near a bright spot λ rises to this share of its correlation: the first-order model is no better.
BRIGHT_SHARE = 0.2
# Cells whose correlation is below this share of their λ are left out of the problem.
SCREEN = 0.9
# Separate patches are solved together up to the first size; one patch is cut at the second.
PACKED_CELLS, MOST_CELLS = 120, 600


@dataclass(frozen=True)
class Detections:
    """SR-Lasso's spikes (n, 4) in the layout of emitters, and their frames."""

    spikes: Array
    frame: Array
    gap: float


class PixelDesign(Design):
    """Scaled groups γ at some pixels. Their inner products depend on the offset alone."""

    groups = GROUP

    def __init__(self, overlaps: Array, cells: Array, scales: Array) -> None:
        self.columns = GROUP * len(cells)
        self._overlaps, self._cells, self._scales = overlaps, cells, scales

    def observe(self, y: object) -> Observation:
        if not isinstance(y, Observation):
            raise InputError("this design takes correlations, not samples")
        return y

    def gram(self, rows: Array, columns: Array) -> Array:
        return self._rows(rows).take(columns, axis=1)

    def correlate(self, columns: Array, coefficients: Array) -> Array:
        return coefficients @ self._rows(columns)

    def _rows(self, rows: Array) -> Array:
        """Return these rows of the Gram matrix."""
        cell, entry = np.divmod(rows, GROUP)
        side = self._overlaps.shape[1]
        u, v = (np.clip(x[cell, None] - x + side // 2, 0, side - 1) for x in self._cells.T)
        blocks = self._overlaps.reshape(-1, GROUP).take(
            (entry[:, None] * side + u) * side + v, axis=0
        )
        return (blocks * np.outer(self._scales[cell], self._scales)[..., None]).reshape(
            len(rows), self.columns
        )


class Detector:
    """SR-Lasso for one spot and one shape of frame.

    Attributes:
        step: The grid's step in pixels: about σ.
    """

    def __init__(self, spot: Spot, shape: tuple[int, ...]) -> None:
        from scipy import fft

        self.spot, self.step = spot, max(1, int(spot.sigma + 0.25))
        self._half = math.ceil(4 * spot.sigma)
        size = 2 * self._half + 1
        jets = spot.centred(self._half)[:GROUP].reshape(GROUP, -1)
        basis, self._mixing = np.linalg.qr(jets.T)
        weights = np.sign(self._mixing.diagonal()) * [1, TAU, TAU]
        self._mixing = self._mixing / weights[:, None]
        atoms = (basis * weights).T.reshape(GROUP, size, size)
        # One more than a full correlation, so that the table ends in zeros on every side.
        spectra = fft.rfft2(atoms, (2 * size + 1,) * 2)
        overlaps = fft.irfft2(spectra[:, None].conj() * spectra, (2 * size + 1,) * 2)
        self._overlaps = fft.fftshift(overlaps, (2, 3)).transpose(0, 2, 3, 1).copy()
        self._padded = [fft.next_fast_len(n + size, real=True) for n in shape[-2:]]
        filters = np.concatenate([atoms, atoms[:1] ** 2])[:, ::-1, ::-1].astype(np.float32)
        self._filters = fft.rfft2(filters, self._padded)

    def __call__(self, scene: Scene) -> Detections:
        """Minimise ½‖w − Γz‖² + λ Σ ωᵢ‖zᵢ‖, where w is the residual over its deviation."""
        from scipy import ndimage

        deviation = np.sqrt(scene.spot_variance())
        white = scene.misfit() / deviation
        correlations = self._correlate(white, self._filters[:GROUP])
        # An atom that is cut by the border or by bad pixels has less noise to beat.
        seen = np.sqrt(np.clip(self._correlate(scene.valid, self._filters[GROUP:])[0], 0.25, 1))
        side = 2 * math.ceil(1.5 * self.spot.sigma / self.step) + 1
        bright = ndimage.maximum_filter(correlations[0], (1, side, side))
        weights = np.maximum(seen, BRIGHT_SHARE * bright / LAM)
        norms = np.sqrt(np.einsum("i...,i...->...", correlations, correlations))
        candidates = (norms > SCREEN * LAM * weights) & (correlations[0] > 0)

        cells, z, gap = [np.zeros((0, 3), int)], [np.zeros((0, GROUP))], 0.0
        energies = np.einsum("frc,frc->f", white, white)
        for pack in _packs(candidates, norms > LAM * weights):
            scales = 1 / weights[*pack.T].astype(float)
            design = PixelDesign(self._overlaps, pack[:, 1:] * self.step, scales)
            data = Observation((correlations[:, *pack.T] * scales).T.ravel(), energies[pack[0, 0]])
            solution = minimize(design, data, LAM, tol=TOLERANCE)
            cells.append(pack)
            z.append(solution.coef.reshape(-1, GROUP) * scales[:, None])
            gap = max(gap, solution.gap)
        at = np.concatenate(cells) * [1, self.step, self.step]
        jets = np.linalg.solve(self._mixing, np.concatenate(z).T).T
        at, jets = at[jets[:, 0] > 0], jets[jets[:, 0] > 0]
        shifts = np.clip(jets[:, 1:] / jets[:, :1], -self.step, self.step)
        spikes = np.c_[jets[:, 0] * deviation[*at.T], at[:, 1:] + shifts, np.zeros(len(at))]
        return Detections(spikes, at[:, 0], gap)

    def _correlate(self, frames: Array, filters: Array) -> Array:
        from scipy import fft

        spectrum = fft.rfft2(frames.astype(np.float32), self._padded)
        grid = [slice(self._half, self._half + n, self.step) for n in frames.shape[1:]]
        return np.stack([fft.irfft2(spectrum * f, self._padded)[:, *grid] for f in filters])


def merged(found: Detections, radius: float) -> tuple[Array, Array]:
    """Return emitters and frames: each spike joins the strongest within `radius` pixels."""
    from scipy.spatial import KDTree

    if not len(found.spikes):
        return np.zeros((0, PARAMETERS)), found.frame
    amplitudes, positions = found.spikes[:, 0], found.spikes[:, 1:3]
    places = np.c_[positions, found.frame * 2 * radius]
    near = KDTree(places).query(places, 8, distance_upper_bound=radius)[1]
    leader = near[np.arange(len(near)), np.r_[amplitudes, 0][near].argmax(1)]
    leaders, member = np.unique(leader[leader], return_inverse=True)
    total = np.bincount(member, amplitudes)
    centres = [np.bincount(member, amplitudes * x) / total for x in positions.T]
    return np.c_[total / (1 - BRIGHT_SHARE), *centres, np.zeros(len(total))], found.frame[leaders]


def _packs(candidates: Array, violators: Array) -> Iterator[Array]:
    """Yield cells (n, 3) of one frame: whole connected patches, where they are not too large."""
    from scipy import ndimage

    within_frame = np.zeros((3, 3, 3), bool)
    within_frame[1] = True
    labels = ndimage.label(candidates, within_frame)[0]
    cells = np.argwhere(candidates)
    cells = cells[np.isin(labels[*cells.T], labels[violators])]
    cells = cells[np.argsort(labels[*cells.T], kind="stable")]
    ends = np.flatnonzero(np.diff(labels[*cells.T], append=-1)) + 1
    edges = [0]
    for end in ends.tolist():
        if (
            end == len(cells)
            or cells[end, 0] != cells[end - 1, 0]
            or end - edges[-1] >= PACKED_CELLS
        ):
            edges.append(end)
    for start, end in itertools.pairwise(edges):
        yield from np.array_split(cells[start:end], math.ceil((end - start) / MOST_CELLS))
