"""Simulated frames of a pair of emitters, and what `localize` makes of them."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from certify.inputs import Array
from certify.model.measured_psf import MeasuredPSF
from certify.recovery.localize import localize
from certify.recovery.microscopy.spot import COLUMN, PARAMETERS, POSITION, ROW, Spot, spot_of

# The frame leaves this many σ around the pair, from which the background and noise are learnt.
MARGIN, LEAST_SIDE = 10.0, 32
# An estimate counts within half the separation of its emitter, and never beyond this many σ.
FARTHEST = 2.0


@dataclass(frozen=True)
class Experiment:
    """Two equal emitters under a camera of unit gain. Lengths are in the units of `pixel`."""

    psf: float | MeasuredPSF
    pixel: Array
    separation: float
    photons: float
    background: float
    read_noise: float
    closest: float | None

    def place(self, spot: Spot, count: int, rng: np.random.Generator) -> tuple[Array, int]:
        """Return pairs (count, 2, 4) at random offsets and angles, and the side of their frames."""
        span = self.separation / self.pixel.min() + 2 * MARGIN * spot.sigma
        side = max(math.ceil(span), LEAST_SIDE)
        centres = side // 2 + rng.uniform(-0.5, 0.5, (count, 1, 2))
        angles = rng.uniform(0, 2 * np.pi, count)
        arms = self.separation / 2 * np.c_[np.sin(angles), np.cos(angles)] / self.pixel
        pairs = np.zeros((count, 2, PARAMETERS))
        pairs[..., 0] = self.photons
        pairs[..., POSITION] = centres + np.stack([arms, -arms], axis=1)
        return pairs, side


class Task(NamedTuple):
    """Some frames of one experiment. With `single`, both emitters lie at their midpoint."""

    experiment: Experiment
    frames: int
    seed: np.random.SeedSequence
    single: bool = False


def run(task: Task) -> tuple[Array, Array]:
    """Return, by frame, the number of emitters found and the error in their separation.

    The error is NaN unless exactly two were found, each near its own emitter.
    """
    setup, rng = task.experiment, np.random.default_rng(task.seed)
    spot = spot_of(setup.psf)
    pairs, side = setup.place(spot, task.frames, rng)
    if task.single:
        pairs[..., POSITION] = pairs[..., POSITION].mean(1, keepdims=True)
    mean = np.maximum(spot.images(pairs, np.zeros(2), side).sum(1), 0) + setup.background
    frames = rng.poisson(mean) + setup.read_noise * rng.normal(size=mean.shape)
    result = localize(frames, setup.psf, gain=1.0, closest=setup.closest, progress=False)

    counts = np.bincount(result.frames, minlength=task.frames)
    found = result.spikes.points[counts[result.frames] == 2].reshape(-1, 2, 2) * setup.pixel
    truth = pairs[counts == 2][..., POSITION] * setup.pixel
    misses = [np.linalg.norm(f - truth, axis=2).max(1) for f in (found, found[:, ::-1])]
    near = np.minimum(*misses) < min(
        setup.separation / 2, FARTHEST * spot.sigma * setup.pixel.max()
    )
    errors = np.full(task.frames, np.nan)
    distances = np.linalg.norm(found[:, 0] - found[:, 1], axis=1)
    errors[counts == 2] = np.where(near, distances - setup.separation, np.nan)
    return counts, errors


def cramer_rao(setup: Experiment, count: int = 32) -> tuple[float, float]:
    """Return the least standard errors of the separation, and of one emitter along one axis.

    Both positions, both brightnesses and the background are unknown, and the PSF is known. Read
    noise counts as so much more background. Variances are averaged over offsets and angles.
    """
    spot = spot_of(setup.psf)
    pairs, side = setup.place(spot, count, np.random.default_rng(0))
    variances = []
    for pair in pairs:
        slopes = spot.jacobians(pair, np.zeros(2), side).reshape(2, PARAMETERS, -1)
        light = np.maximum(setup.photons * slopes[:, 0].sum(0), 0)
        noise = np.maximum(light + setup.background + setup.read_noise**2, 1e-9 * light.max())
        shifts = (slopes[:, ROW : COLUMN + 1] / setup.pixel[:, None]).reshape(4, -1)
        scores = np.vstack([shifts, slopes[:, 0], np.ones(side**2)]) / np.sqrt(noise)
        # The Fisher information is RᵀR. Its factor keeps the digits that close pairs cancel.
        root = np.linalg.inv(np.linalg.qr(scores.T, mode="r"))[:4]
        along = (pair[0, POSITION] - pair[1, POSITION]) * setup.pixel / setup.separation
        variances.append([np.sum((np.r_[along, -along] @ root) ** 2), np.sum(root**2) / 4])
    separation, position = np.sqrt(np.mean(variances, axis=0))
    return float(separation), float(position)
