"""Signs that data are not spikes in white noise, however well spikes imitate them."""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from certify.inputs import Array
from certify.model.operator import CHUNK_ENTRIES
from certify.recovery.noise import hidden_noise_std
from certify.recovery.result import (
    BACKGROUND,
    CANCELLING,
    IMITATION,
    NOT_WHITE,
    SWARM,
    TOO_MANY,
    UNEXPLAINED,
)
from certify.recovery.rice import NoiseModel
from certify.recovery.search_area import Scene
from certify.recovery.shifts import atom_norms
from certify.solvers.gridless.extrapolation import is_exact
from certify.solvers.gridless.fit import Fit
from certify.solvers.gridless.quadratic import Quadratic, factor
from certify.solvers.gridless.signal import ROUNDING, Samples

# Each test objects to this share of the data that do follow the model.
RATE = 5e-4
# A background is a polynomial of up to this degree along each axis, by the number of axes.
DEGREES = {1: 20, 2: 2, 3: 1}
# A ripple shows above this many deviations of the noise.
RIPPLE_DEVIATIONS = 4
# Keeps Gram matrices with a unit diagonal invertible.
RIDGE = 1e-8
# A fit that leaves less of the degrees of freedom makes quiet parts in the residual by itself.
LEAST_FREE_SHARE = 0.8
# Without noise, imitating a wrong kernel takes many spikes. With it, two a source may do:
# so this many spikes are a swarm too, if they crowd within this many widths.
TIGHT_COUNT, TIGHT_REACH = 4, 1.25
# A swarm is no true cluster if most of so many spikes polled are within so many errors of 0,
POLLED_SPIKES, LOOSE_ERRORS = 64, 2
# or if it shows no ripple and would carpet this share of the scene.
CARPET_SHARE = 0.6
# A neighbour cancels a spike if the data show less than this share of it.
SHOWN_SHARE = 0.3


def misfit(scene: Scene, noise: NoiseModel, fit: Fit, noiseless: bool) -> str | None:
    """Return what speaks against a least-squares fit, or None.

    Data known to be `noiseless` spikes follow the model, so only the search can have failed.
    """
    residual = fit.residual
    if isinstance(residual, Samples) and noise.freedom(len(fit)) < 0:
        return TOO_MANY
    if noiseless or not isinstance(residual, Samples) or not isinstance(fit.data, Samples):
        return None if is_exact(fit) else UNEXPLAINED
    own_error = scene.operator.accuracy * np.abs(fit.data.values).max()
    std = noise.std(residual.norm, len(fit))
    noisy = std > own_error and not is_exact(fit)
    real = not scene.operator.is_complex  # a background is no row of waves
    if scene.is_swarm(fit.x) or (noisy and scene.is_swarm(fit.x, TIGHT_COUNT, TIGHT_REACH)):
        carpet = noisy and real and scene.is_carpet(len(fit) / CARPET_SHARE)
        loose = _loose(scene, fit, std, np.arange(len(fit))).mean() > 0.5
        return IMITATION if loose or (carpet and _is_smooth_row(scene, fit, std)) else SWARM
    if (
        noisy
        and real
        and (_is_smooth_row(scene, fit, std) or _has_background(scene, noise, fit, residual))
    ):
        return BACKGROUND
    if _cancel(scene, fit, std):
        return CANCELLING
    if not noisy:
        return None
    few = noise.freedom(len(fit)) > LEAST_FREE_SHARE * noise.size
    masked = few and hidden_noise_std(residual, noise, std) is not None
    return NOT_WHITE if masked or _has_outlier(residual, noise, std) else None


def _loose(scene: Scene, fit: Fit, std: float, spikes: Array) -> Array:
    """Say, for a poll of these spikes, if the coefficient is within a few standard errors of 0."""
    model = Quadratic(fit.residual, fit.x, fit.c, scene.region)
    solve, some = _gram_solver(model, ROUNDING), spikes[:: 1 + len(spikes) // POLLED_SPIKES]
    if solve is None:
        return np.zeros(len(some), bool)
    picks = np.equal.outer(np.arange(model.pull.size), some * model.width) * 1.0
    variances = std**2 * (picks * solve(picks)).sum(0)
    return model.size[some] ** 2 < LOOSE_ERRORS**2 * variances


def _cancel(scene: Scene, fit: Fit, std: float) -> bool:
    """Say whether a loose coefficient far exceeds what the data show at its position.

    Of a close pair of opposite signs the data fix only amplitude times distance.
    """
    if len(fit) < 2:
        return False
    shown = np.abs(fit.data.correlate(fit.x)[:, 0]) / atom_norms(scene.operator, fit.x)
    hidden = np.flatnonzero(shown < SHOWN_SHARE * np.abs(fit.c))
    return bool(len(hidden) and _loose(scene, fit, std, hidden).any())


def _gram_solver(model: Quadratic, ridge: float) -> Callable[[Array], Array] | None:
    blocks = np.tile(ridge * np.eye(model.width), (len(model.x), 1, 1))
    return factor(model.hessian(blocks), np.ones(model.pull.size, bool))


def _is_smooth_row(scene: Scene, fit: Fit, std: float) -> bool:
    """Say whether most of many spikes are so close that noise hides the ripple between them.

    A row of Gaussian atoms d widths apart has a ripple in proportion to |c|·exp(−π²/d²).
    """
    clearance = np.log(np.maximum(np.abs(fit.c) / (RIPPLE_DEVIATIONS * std), math.e))
    return scene.is_swarm(fit.x, reach=math.pi / np.sqrt(clearance))


def _has_background(scene: Scene, noise: NoiseModel, fit: Fit, residual: Samples) -> bool:
    """Test whether polynomials explain more than noise would, if the spikes adjust to them."""
    shapes = _polynomials(scene.operator.shape or ())
    if noise.turns:
        shapes = np.kron(shapes, [[1], [1j]])
    gram, pull = (shapes.conj() @ shapes.T).real, (shapes.conj() @ residual.values).real
    if len(fit):
        model = Quadratic(residual, fit.x, fit.c, scene.region)
        solve = _gram_solver(model, RIDGE)
        if solve is None:
            return False
        cross = np.array([model.pull_of(Samples(scene.operator, row)).ravel() for row in shapes])
        taken = solve(cross.T).T
        gram, pull = gram - taken @ cross.T, pull - taken @ model.pull.ravel()
    # One factorisation gives the gain of the first j shapes, for every j.
    bends, axes = np.linalg.eigh(gram)
    root = np.linalg.cholesky((axes * np.maximum(bends, RIDGE)) @ axes.T)
    rests = 1 - np.cumsum(np.linalg.solve(root, pull) ** 2) / residual.norm**2
    used = np.arange(1, len(shapes) + 1)
    chances = special.betainc((noise.freedom(len(fit)) - used) / 2, used / 2, rests.clip(0, 1))
    return bool((chances < RATE / math.sqrt(len(shapes))).any())  # nested tests mostly agree


def _polynomials(shape: tuple[int, ...]) -> Array:
    """Return flat unit vectors: a constant, and Legendre's polynomials along each axis."""
    rows = [np.ones(shape)]
    for axis, length in enumerate(shape):
        degree = min(DEGREES.get(len(shape), 1), length // 4, 1 + CHUNK_ENTRIES // rows[0].size)
        for values in np.polynomial.legendre.legvander(np.linspace(-1, 1, length), degree).T[1:]:
            rows.append(rows[0] * values.reshape(-1, *[1] * (len(shape) - axis - 1)))
    return np.array([row.ravel() / np.linalg.norm(row) for row in rows])


def _has_outlier(residual: Samples, noise: NoiseModel, std: float) -> bool:
    """Test whether one sample or one frequency stands out, as an even row of spikes makes it."""
    from scipy import fft

    samples = residual.values.reshape(residual.operator.shape or -1)
    largest = max(np.abs(view).max() for view in (samples, fft.fftn(samples, norm="ortho")))
    # At worst, all of a sample's variance is in one real component.
    variance = std**2 * noise.copies * noise.size / samples.size
    return bool(largest > math.sqrt(variance * special.chdtri(1, RATE / 2 / samples.size)))
