"""What `recover` returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from certify.display import Result
from certify.errors import InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHOD_NAMES = {
    "sr-lasso": "SR-Lasso",
    "lasso": "The Lasso",
    "cbp": "C-BP",
    "blasso": "BLASSO",
    "cblasso": "CBLasso",
    "bme": "The Beurling minimal extrapolation",
}
# The values of `misfit`.
SWARM = "most spikes crowd together, as if the kernel were too narrow or wide, or a background left"
IMITATION = "most spikes crowd together, and seem to imitate a background or another kernel"
BACKGROUND = "a smooth background is left in the data, which spikes may imitate"
NOT_WHITE = "the residual is not white noise, and may hold more spikes"
CANCELLING = "close spikes cancel each other, and noise leaves their amplitudes undetermined"
TOO_MANY = "there are more spikes than the data determine"
UNEXPLAINED = "the spikes found do not reproduce these noiseless data"
# A true cluster is a swarm too, and shot noise is not white. These leave no such excuse.
UNRELIABLE = (IMITATION, BACKGROUND, CANCELLING, TOO_MANY, UNEXPLAINED)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Recovery(Result):
    """Spikes estimated from data, and the convex problem behind them.

    Attributes:
        spikes: The best estimate: `raw` with split neighbours merged and the bias refitted away.
        raw: The convex problem's own minimiser at `lam`.
        lam: The weight λ of the penalty.
        gap: The relative duality gap of `raw`.
        converged: Whether the solver reached its tolerance.
        residual_rms: ‖y − Φ·spikes‖/√n for n samples; the norm itself where there are none.
        noise_std: The noise's standard deviation in one real component, as given or estimated.
            For complex data, `residual_rms` is about √2 times this.
        method: The method's name, as `recover` takes it.
        grid: The grid of the convex problem, or None off the grid.
        tau: SR-Lasso's weight of the shift: one number, or one an axis.
        settled: False if the search for `spikes` was cut short, as on data that are not sparse.
        misfit: Why the data seem not to be spikes in white noise, or None.
    """

    spikes: Spikes
    raw: Spikes
    lam: float
    gap: float
    converged: bool
    residual_rms: float
    noise_std: float
    method: str
    grid: Grid | None = None
    tau: float | tuple[float, ...] = 1.0
    settled: bool = True
    misfit: str | None = None
    _operator: Operator
    _samples: Array | None = None  # y, flat

    def headline(self) -> str:
        name, count = METHOD_NAMES.get(self.method, self.method), len(self.spikes)
        warning = "" if self.converged else " The solver did NOT converge."
        if not self.settled:
            warning += " Their number did not settle: the data may not be sparse in these atoms."
        if self.misfit:
            warning += f" The model may NOT fit: {self.misfit}."
        return f"{name} found {count or 'no'} spike{'' if count == 1 else 's'}.{warning}"

    def rows(self) -> list[tuple[str, str]]:
        return self.fit_rows() + self.spike_rows()

    def fit_rows(self) -> list[tuple[str, str]]:
        """Return the rows that describe the fit. A subclass adds its own here."""
        return [
            ("λ", f"{self.lam:.6g}"),
            ("raw", f"{len(self.raw)} before merging, at a relative gap of {self.gap:.2g}"),
            ("noise std", f"{self.noise_std:.4g}"),
            ("residual rms", f"{self.residual_rms:.4g}"),
        ]

    def spike_rows(self) -> list[tuple[str, str]]:
        """Return a row for each of the first spikes."""
        rows = self.spikes.rows()
        hidden = len(self.spikes) - len(rows)
        return rows + ([("…", f"{hidden:,} more in .spikes")] if hidden else [])

    @property
    def noise_norm(self) -> float:
        """The expected norm of the whole noise vector, to pass to `check`."""
        if self._samples is None:
            return 0.0
        parts = 2 if self._samples.imag.any() else 1
        return self.noise_std * math.sqrt(parts * self._samples.size)

    def check(self, **options: Any) -> Any:
        """Return `certify.check`'s report on the estimate, as if it were the truth.

        The operator, grid, method and τ are those of this recovery (BLASSO for the methods off
        the grid). `options` go to `certify.check`, and override them.
        """
        from certify.certificates.check import check

        if not len(self.spikes):
            raise InputError("no spikes were found, so there is nothing to check")
        own: dict[str, Any] = {"grid": self.grid, "method": self.method, "tau": self.tau}
        if self.method not in ("sr-lasso", "lasso", "cbp"):
            own = {"method": "blasso"}
        return check(self._operator, self.spikes, **(own | options))

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the estimate and `raw` over the data's correlation with the atoms."""
        from certify.plots.recovery import plot_recovery

        return plot_recovery(self, ax)


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class OnGridRecovery(Recovery):
    """The result of SR-Lasso, the Lasso or C-BP.

    Attributes:
        background: A constant that the data plainly stand on, or 0. `spikes`, `noise_std` and
            `residual_rms` then refer to y less this, and `raw` still to y.
        swarm: Whether `misfit` is that most spikes crowd together.
    """

    background: float
    swarm: bool

    def headline(self) -> str:
        text = super().headline()
        if self.background:
            text += f" The data stand on a constant background of {self.background:.4g}."
        return text


def _deferred(name: str) -> Any:
    return cached_property(lambda self: self._estimated[name])


class DeferredRecovery(OnGridRecovery):
    """A result that refits, and tests the fit, only when a field needs it."""

    _estimate: Callable[[], dict[str, Any]]
    spikes = _deferred("spikes")
    residual_rms = _deferred("residual_rms")
    noise_std = _deferred("noise_std")
    settled = _deferred("settled")
    background = _deferred("background")
    misfit: Any = cached_property(lambda self: self._estimated["judge"]())
    swarm: Any = cached_property(lambda self: self.misfit in (SWARM, IMITATION))

    def __init__(self, **known: Any) -> None:
        vars(self).update(known)

    @cached_property
    def _estimated(self) -> dict[str, Any]:
        estimated = self._estimate()
        vars(self)["_estimate"] = estimated.copy  # which frees the design
        return estimated

    def __reduce__(self) -> tuple[Any, ...]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return partial(OnGridRecovery, **values), ()
