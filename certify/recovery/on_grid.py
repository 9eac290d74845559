"""`recover` for SR-Lasso, the Lasso and C-BP."""

import math
from functools import partial
from typing import Any

import numpy as np

from certify.designs.grid_design import GridDesign
from certify.display import point
from certify.errors import InputError, warn_short
from certify.inputs import Array
from certify.model.spikes import Spikes
from certify.recovery.estimate import Estimator, Found
from certify.recovery.misfit import misfit
from certify.recovery.result import DeferredRecovery, OnGridRecovery
from certify.recovery.shifts import atom_norms, read_spikes
from certify.solvers.gridless.fit import Fit
from certify.solvers.group_lasso import minimize
from certify.threads import one_thread

# The chosen λ is at most this share of the weakest spike on account of the grid, and at least the
# second share of λ_max, below which a relative gap is lost in rounding.
WEAKEST_SHARE, LEAST_LAM_SHARE = 0.5, 1e-6
# A raw spike vouches for the fitted ones within this many widths of its cell.
VOUCHING = 2.0


def recover_on_grid(
    design: GridDesign,
    y: object,
    lam: float | None,
    false_alarm: float,
    noise_std: float | None,
    tol: float,
) -> OnGridRecovery:
    """Solve at `lam`, or at a λ chosen from the data. The arguments are those of `recover`."""
    estimator = Estimator(design, y, false_alarm, noise_std)
    if isinstance(y, Spikes):
        _check_spikes(estimator, y)
    found = start = None
    if lam is None:
        found = estimator.best()
        lam = _chosen_lam(estimator, found) or 1.0
        start = None if found.background else estimator.rough
    solution = minimize(design, estimator.observation, lam, tol=tol, start=start)
    if not solution.converged:
        warn_short(
            f"the solver stopped at a relative gap of {solution.gap:.2g}, above "
            f"tol = {tol:g}: raise λ or tol"
        )
    raw, taus = read_spikes(design, solution.coef), design.tau.tolist()
    return DeferredRecovery(
        raw=raw,
        lam=lam,
        gap=solution.gap,
        converged=solution.converged,
        method=design.method,
        grid=design.grid,
        tau=taus[0] if len(set(taus)) == 1 else tuple(taus),
        _operator=design.operator,
        _samples=estimator.samples,
        _estimate=_fields(estimator, found).copy if found else partial(_at, estimator, raw, lam),
    )


def _check_spikes(estimator: Estimator, spikes: Spikes) -> None:
    design, grid = estimator.design, estimator.design.grid
    a, x = spikes.amplitudes, design.operator.points_of(spikes)
    if design.nonnegative and (a.imag.any() or (a.real < 0).any()):
        raise InputError("C-BP needs real, positive amplitudes")
    inside = ((x >= grid.start) & (x <= grid.stop)).all()
    if not inside and (outside := ~estimator.scene.reports(x)).any():
        raise InputError(f"the spike at {point(x[outside][0])} lies outside the grid")


def _chosen_lam(estimator: Estimator, found: Found) -> float:
    """Return the λ that hides the noise, the background, and what the grid cannot fit.

    A spike u widths from its grid point leaves a remainder of about |c|·u for the Lasso, and
    |c|·u² where the shift is modelled. It is hidden unless that would hide a spike.
    """
    design, scene, fit = estimator.design, estimator.scene, found.fit
    lam, kept = estimator.noise_lam(estimator.std(fit)), scene.reports(fit.x)
    if kept.any():
        x, sizes, grid = fit.x[kept], np.abs(fit.c[kept]), design.grid
        steps = (x - grid.start) / grid.step
        u = (steps - np.rint(steps)) * grid.step / scene.ruler.widths(x)
        remainder = (sizes * np.linalg.norm(u, axis=1) ** (1 + design.order)).max()
        least = LEAST_LAM_SHARE * estimator.lam_max(estimator.observation.correlations)
        lam = max(lam, least, float(min(remainder, WEAKEST_SHARE * sizes.min())))
    if found.background:
        lam += estimator.lam_max(found.background * estimator.ones)
    return lam


@one_thread
def _at(estimator: Estimator, raw: Spikes, lam: float) -> dict[str, Any]:
    """Return `_fields` for the user's λ, which lets through the spikes above it or near `raw`."""
    found, scene = estimator.best(raw, lam), estimator.scene
    if not len(found.fit) or not len(raw):
        return _fields(estimator, found, False)
    near = scene.ruler.nearest(found.fit.x, raw.points, 1)[0][:, 0] < VOUCHING + scene.cell
    return _fields(estimator, found, near | (np.abs(found.fit.c) > lam))


def _fields(estimator: Estimator, found: Found, vouched: Array | bool = True) -> dict[str, Any]:
    """Return what `DeferredRecovery` needs of the best estimate."""
    scene, fit = estimator.scene, found.fit
    judge = partial(misfit, scene, estimator.noise, fit, estimator.is_noiseless)
    kept = scene.reports(fit.x) & vouched
    fit = fit if kept.all() else fit.only(kept)
    if scene.positive and fit.data.is_complex and len(fit):
        fit = _with_positive_amplitudes(fit)
    return {
        "spikes": scene.spikes_of(fit),
        "residual_rms": fit.residual.norm / math.sqrt(estimator.design.rows or 1),
        "noise_std": estimator.std(found.fit) / estimator.std_ratio,
        "background": found.background,
        "settled": found.settled,
        "judge": one_thread(judge),
    }


def _with_positive_amplitudes(fit: Fit) -> Fit:
    """Return the fit with the best real amplitudes at its positions, less any that are not > 0."""
    operator = fit.data.operator
    gram = operator.inner(fit.x, fit.x)[:, 0, :, 0].real
    a = np.linalg.lstsq(gram, fit.data.correlate(fit.x)[:, 0].real)[0]
    return Fit(fit.data, fit.x[a > 0], (a * atom_norms(operator, fit.x))[a > 0])
