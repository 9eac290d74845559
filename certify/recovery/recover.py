"""From measurements to spikes."""

from numpy.typing import ArrayLike

from certify import inputs
from certify.designs.grid_design import GRID_METHODS, GridDesign, checked_taus
from certify.errors import InputError
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.recovery.default_grid import default_grid
from certify.recovery.noise import false_alarm_rate
from certify.recovery.on_grid import recover_on_grid
from certify.recovery.result import Recovery
from certify.threads import one_thread

OFF_GRID_METHODS = ("blasso", "cblasso", "bme")
DEFAULT_TOL = 1e-8


@one_thread
def recover(
    operator: Operator,
    y: ArrayLike | Spikes,
    grid: Grid | None = None,
    *,
    method: str = "sr-lasso",
    lam: float | None = None,
    tau: ArrayLike = 1.0,
    false_alarm: float = 0.05,
    noise_std: float | None = None,
    tol: float | None = None,
    rigorous: bool = False,
) -> Recovery:
    """Minimise ½‖y − Φμ‖² + λ·penalty(μ), and turn the minimiser into the best estimate of μ.

    Args:
        operator: What was measured.
        y: The data, in the operator's shape or flat. `Spikes` stand for their noiseless data.
        grid: The positions of the convex problem; off the grid, the region to search. By default
            it covers the operator's extent in steps of 0.7 kernel widths.
        method: `sr-lasso`, `lasso` or `cbp` (positive spikes, 1-D) on the grid; `blasso`,
            `cblasso` or `bme` off it.
        lam: λ, on the coefficients of unit-norm atoms. By default it is chosen from the noise.
        tau: SR-Lasso's weight of the shift: one number, or one an axis.
        false_alarm: The probability that white Gaussian noise alone gives any spike.
        noise_std: The noise's standard deviation in one real component. By default, estimated.
        tol: The relative duality gap at which to stop, 1e-8 by default.
        rigorous: Whether to prove the gap over the continuum. Off the grid only.

    Warns:
        ConvergenceWarning: If the gap is not reached. The result has `converged=False`.
    """
    inputs.instance(operator, "operator", Operator)
    method = inputs.choice(method, "method", (*GRID_METHODS, *OFF_GRID_METHODS))
    checked_taus(tau, operator.dimension)
    rigorous = inputs.switch(rigorous, "rigorous")
    false_alarm = false_alarm_rate(false_alarm)
    lam = None if lam is None else inputs.positive(lam, "lam")
    tol = DEFAULT_TOL if tol is None else inputs.positive(tol, "tol")
    if noise_std is not None:
        noise_std = inputs.positive(noise_std, "noise_std", or_zero=True)
    if method in OFF_GRID_METHODS:
        from certify.recovery.off_grid import recover_off_grid

        return recover_off_grid(
            operator, y, grid, method, lam, false_alarm, noise_std, tol, rigorous
        )
    if rigorous:
        raise InputError(
            f"rigorous applies to the methods off the grid; for {method}, "
            "call .check(rigorous=True) on the result"
        )
    if grid is None:
        grid = default_grid(operator, y if isinstance(y, Spikes) else None)
    design = GridDesign(operator, grid, method, tau)
    return recover_on_grid(design, y, lam, false_alarm, noise_std, tol)
