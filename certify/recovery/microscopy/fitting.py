"""Maximum likelihood for a few emitters and a local background, on many small windows at once."""

from dataclasses import dataclass, fields

import numpy as np

from certify.inputs import Array
from certify.recovery.microscopy.spot import AMPLITUDE, POSITION, STRETCH, WIDTH, Spot

MOST_STEPS = 40
WIDTH_RANGE = (-0.5, 0.9)
# Each number of a stretch stays within this: axes in the ratio 2.6.
MOST_STRETCH = 0.5
# Added to the unit diagonal of a scaled Hessian, so that coincident emitters do no harm.
RIDGE = 1e-10


@dataclass(frozen=True)
class Windows:
    """Squares cut from frames. Images have shape (n, size²), and counts are over the background.

    Attributes:
        corners: (n, 2) the first pixel of each window.
        bounds: (n, 2, 2) the least and the greatest position of an emitter.
        data: The counts.
        others: The light of emitters that the fit holds fixed.
        patterns: (n, m, size²) what the smooth background may have missed, in any amounts.
        variance: The variance where there is no light.
        weight: 1, less where the PSF's error counts, and 0 at bad pixels and outside the frame.
        saturated: Where the true count may be anything above `data`.
        slope: (n, 1) the variance that one count of light adds.
        width: (n, 1) the centre of the Gaussian prior on the emitters' widths.
        spread: (n, 1) its standard deviation.
    """

    corners: Array
    bounds: Array
    data: Array
    others: Array
    patterns: Array
    variance: Array
    weight: Array
    saturated: Array
    slope: Array
    width: Array
    spread: Array

    @property
    def size(self) -> int:
        """The side of a window."""
        return round(self.data.shape[1] ** 0.5)

    def __getitem__(self, rows: Array) -> "Windows":
        return Windows(*(getattr(self, field.name)[rows] for field in fields(self)))

    def deviance(self, model: Array) -> Array:
        """Return −2 log-likelihood by pixel, for Poisson noise shifted to have this variance."""
        data = np.where(self.saturated, np.maximum(self.data, model), self.data)
        light, seen = np.maximum(model, 0), np.maximum(data, 0)
        # ∫ 2(data − m)/variance(m) dm from the model to the data, with a constant variance below 0.
        growth = self.slope * (seen - light) / (self.variance + self.slope * light)
        growth = np.maximum(growth, np.nextafter(-1, 0))
        above = (self.variance + self.slope * data) * np.log1p(growth) - self.slope * (seen - light)
        below = (data - np.minimum(model, 0)) ** 2 - seen**2
        return self.weight * (2 * above / self.slope**2 + below / self.variance)

    def precision(self, model: Array) -> Array:
        """Return each pixel's Fisher information on its own mean."""
        informative = self.weight * ~(self.saturated & (model > self.data))
        return informative / (self.variance + self.slope * np.maximum(model, 0))


@dataclass(frozen=True)
class Fit:
    """The best emitters (n, k, 4) on each window; (n, k, 6) if they started with a stretch.

    Attributes:
        errors: The emitters' standard errors, from the Fisher information.
        cost: The deviance, with the prior on the widths.
        worst: The largest deviance of one pixel.
        model: The fitted counts.
        levels: The amount of each of the window's patterns.
    """

    emitters: Array
    errors: Array
    cost: Array
    worst: Array
    model: Array
    levels: Array


def fit(spot: Spot, windows: Windows, start: Array, tolerance: float) -> Fit:
    """Minimise the deviance by Levenberg and Marquardt's steps, until one gains < `tolerance`.

    Each window takes its own steps, so its result does not depend on the others.
    """
    levels = windows.patterns.shape[1]
    emitters, level = start.copy(), np.zeros((len(start), levels))
    jacobian, model, cost = _evaluate(spot, windows, emitters, level)
    damping = np.full(len(start), 1e-3)
    active, part = np.arange(len(start)), windows
    for _ in range(MOST_STEPS):
        hessian, gradient, unit = _normal_equations(
            part, emitters[active], jacobian[active], model[active]
        )
        free = _free(part, emitters[active], gradient)
        hessian *= free[:, None] & free[..., None]
        damped = hessian + damping[active, None, None] * np.eye(hessian.shape[-1])
        step = np.linalg.solve(damped, (gradient * free)[..., None])[..., 0]
        promise = (step * gradient).sum(1)
        step *= unit
        trial: tuple[Array, ...] = (
            _moved(spot, part, emitters[active], step),
            level[active] + step[:, -levels:],
        )
        trial += _evaluate(spot, part, *trial)
        gain = cost[active] - trial[-1]
        better = gain > 0
        for kept, new in zip((emitters, level, jacobian, model, cost), trial, strict=True):
            kept[active[better]] = new[better]
        damping[active] = np.where(
            better, damping[active] / 5, np.maximum(damping[active] * 10, 0.01)
        )
        # Where the model is far from the data, a small gain decides nothing.
        unexplained = np.maximum(cost[active] / windows.size**2, 1)
        going = np.where(better, gain, promise) > tolerance * unexplained**2
        if not going.any():
            break
        if not going.all():
            active, part = active[going], part[going]
    hessian, _, unit = _normal_equations(windows, emitters, jacobian, model)
    errors = unit * np.sqrt(np.abs(np.diagonal(np.linalg.inv(hessian), axis1=1, axis2=2)))
    worst = windows.deviance(model).max(1)
    return Fit(emitters, errors[:, :-levels].reshape(emitters.shape), cost, worst, model, level)


def _evaluate(spot: Spot, windows: Windows, emitters: Array, level: Array) -> tuple[Array, ...]:
    """Return the Jacobian (n, parameter, pixel), with the patterns last; the model; the cost."""
    n, k, p = emitters.shape
    slopes = spot.jacobians(emitters, windows.corners[:, None], windows.size)
    jacobian = np.concatenate([slopes.reshape(n, k * p, windows.size**2), windows.patterns], axis=1)
    light = emitters[:, None, :, AMPLITUDE] @ jacobian[:, AMPLITUDE : k * p : p]
    model = windows.others + (level[:, None] @ windows.patterns + light)[:, 0]
    prior = ((emitters[..., WIDTH] - windows.width) / windows.spread) ** 2
    return jacobian, model, windows.deviance(model).sum(1) + prior.sum(1)


def _normal_equations(
    windows: Windows, emitters: Array, jacobian: Array, model: Array
) -> tuple[Array, Array, Array]:
    """Return the Fisher information and the score, in the units that give it a unit diagonal."""
    weighted = jacobian * windows.precision(model)[:, None]
    hessian = weighted @ jacobian.swapaxes(1, 2)
    gradient = (weighted @ (windows.data - model)[..., None])[..., 0]
    widths = np.arange(WIDTH, emitters[0].size, emitters.shape[2])
    hessian[:, widths, widths] += windows.spread**-2
    gradient[:, widths] -= (emitters[..., WIDTH] - windows.width) / windows.spread**2
    diagonal = np.diagonal(hessian, axis1=1, axis2=2)
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    scaled = hessian * unit[:, None] * unit[..., None] + RIDGE * np.eye(unit.shape[1])
    return scaled, gradient * unit, unit


def _limits(windows: Windows, parameters: int) -> Array:
    """Return the least and the greatest emitter (2, n, 1, parameters) of each window."""
    limits = np.empty((2, len(windows.bounds), 1, parameters))
    limits[..., AMPLITUDE] = np.reshape([0, np.inf], (2, 1, 1))
    limits[..., POSITION] = windows.bounds.swapaxes(0, 1)[:, :, None]
    limits[..., WIDTH] = np.reshape(WIDTH_RANGE, (2, 1, 1))
    limits[..., STRETCH] = np.reshape([-MOST_STRETCH, MOST_STRETCH], (2, 1, 1, 1))
    return limits


def _free(windows: Windows, emitters: Array, gradient: Array) -> Array:
    """Say which parameters are not pressed against a limit."""
    low, high = _limits(windows, emitters.shape[2])
    own = slice(emitters[0].size)
    push = gradient[:, own].reshape(emitters.shape)
    free = np.ones(gradient.shape, bool)
    free[:, own] = np.where(push < 0, emitters > low, emitters < high).reshape(len(free), -1)
    return free


def _moved(spot: Spot, windows: Windows, emitters: Array, step: Array) -> Array:
    """Take a step within the limits, of at most σ, that leaves a tenth of each amplitude."""
    change = step[:, : emitters[0].size].reshape(emitters.shape).copy()
    change[..., AMPLITUDE] = np.maximum(change[..., AMPLITUDE], -0.9 * emitters[..., AMPLITUDE])
    change[..., POSITION] = np.clip(change[..., POSITION], -spot.sigma, spot.sigma)
    return np.clip(emitters + change, *_limits(windows, emitters.shape[2]))
