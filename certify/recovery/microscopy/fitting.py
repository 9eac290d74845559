"""Maximum likelihood for a few emitters and a local background, on many small windows at once."""

import math
from dataclasses import dataclass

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

    def __getitem__(self, rows: Array) -> Windows:
        return Windows(*(array[rows] for array in vars(self).values()))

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


def fit(
    spot: Spot, windows: Windows, start: Array, tolerance: float, goal: Array | float = np.inf
) -> Fit:
    """Minimise the cost by Levenberg and Marquardt's steps, until one would gain < `tolerance`.

    Each window takes its own steps, so its result does not depend on the others. It gives up
    once its steps are too small to bring the cost down to `goal`.
    """
    n, own, levels = len(start), math.prod(start.shape[1:]), windows.patterns.shape[1]
    low, high, stride = _limits(spot, windows, start.shape)
    x = np.c_[start.reshape(n, own), np.zeros((n, levels))]
    amplitudes = slice(AMPLITUDE, own, start.shape[2])
    cost, model, hessian, gradient, unit = _evaluate(spot, windows, x, start.shape[1:])
    damping, goal, eye = np.full(n, 1e-3), np.broadcast_to(goal, n), np.eye(own + levels)
    active, part, gain = np.arange(n), windows, np.full(n, np.inf)
    for _ in range(MOST_STEPS):
        here, push, now = x[active], gradient[active], cost[active]
        free = np.where(push < 0, here > low[active], here < high[active])
        damped = hessian[active] * (free[:, None] & free[..., None])
        damped += damping[active, None, None] * eye
        step = np.linalg.solve(damped, (push * free)[..., None])[..., 0]
        # Where the model is far from the data, a small gain decides nothing.
        unexplained = np.maximum(now / model.shape[1], 1)
        worthwhile = np.maximum(tolerance * unexplained**2, (now - goal[active]) / MOST_STEPS)
        going = np.minimum((step * push).sum(1), gain[active]) > worthwhile
        if not going.any():
            break
        if not going.all():
            active, part, here, step = active[going], part[going], here[going], step[going]
        trial = here + np.clip(step * unit[active], -stride, stride)
        trial[:, amplitudes] = np.maximum(trial[:, amplitudes], here[:, amplitudes] / 10)
        trial = np.clip(trial, low[active], high[active])
        state = trial, *_evaluate(spot, part, trial, start.shape[1:])
        better = state[1] < cost[active]
        gain[active] = np.where(better, cost[active] - state[1], np.inf)
        for kept, new in zip((x, cost, model, hessian, gradient, unit), state, strict=True):
            kept[active[better]] = new[better]
        before = damping[active]
        damping[active] = np.where(better, before / 5, np.maximum(before * 10, 0.01))
    errors = unit * np.sqrt(np.abs(np.diagonal(np.linalg.inv(hessian), axis1=1, axis2=2)))
    emitters, errors = (values[:, :own].reshape(start.shape) for values in (x, errors))
    return Fit(emitters, errors, cost, windows.deviance(model).max(1), model, x[:, own:])


def _evaluate(spot: Spot, windows: Windows, x: Array, shape: tuple[int, ...]) -> tuple[Array, ...]:
    """Return the cost, the model, the Fisher information, the score, and the unit of these two.

    Each row of x holds emitters of this shape, then the patterns' levels. The unit gives the
    information a diagonal of ones.
    """
    n, own = len(x), math.prod(shape)
    slopes = spot.jacobians(x[:, :own].reshape(n, *shape), windows.corners[:, None], windows.size)
    jacobian = np.concatenate([slopes.reshape(n, own, windows.size**2), windows.patterns], axis=1)
    amplitudes, widths = slice(AMPLITUDE, own, shape[1]), np.arange(WIDTH, own, shape[1])
    light = x[:, None, amplitudes] @ jacobian[:, amplitudes] + x[:, None, own:] @ windows.patterns
    model = windows.others + light[:, 0]
    unusual = (x[:, widths] - windows.width) / windows.spread
    cost = windows.deviance(model).sum(1) + (unusual**2).sum(1)

    weighted = jacobian * windows.precision(model)[:, None]
    hessian = weighted @ jacobian.swapaxes(1, 2)
    gradient = (weighted @ (windows.data - model)[..., None])[..., 0]
    hessian[:, widths, widths] += windows.spread**-2
    gradient[:, widths] -= unusual / windows.spread
    diagonal = hessian.diagonal(axis1=1, axis2=2)
    unit = 1 / np.sqrt(np.where(diagonal > 0, diagonal, 1))
    hessian = hessian * unit[:, None] * unit[..., None] + RIDGE * np.eye(x.shape[1])
    return cost, model, hessian, gradient * unit, unit


def _limits(spot: Spot, windows: Windows, shape: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """Return the least and the greatest x of each window, and the longest step."""
    n, k, p = shape
    low, high, stride = np.full((3, n, k, p), np.inf)
    low[..., AMPLITUDE] = 0
    low[..., POSITION], high[..., POSITION] = windows.bounds[:, :1], windows.bounds[:, 1:]
    low[..., WIDTH], high[..., WIDTH] = WIDTH_RANGE
    low[..., STRETCH], high[..., STRETCH] = -MOST_STRETCH, MOST_STRETCH
    stride[..., POSITION] = spot.sigma
    unbounded = np.full(windows.patterns.shape[:2], np.inf)
    low, high, stride = (limit.reshape(n, k * p) for limit in (low, high, stride))
    return np.c_[low, -unbounded], np.c_[high, unbounded], np.c_[stride, unbounded][:1]
