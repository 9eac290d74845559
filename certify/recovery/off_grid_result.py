"""What `recover` returns off the grid."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from certify.errors import InputError
from certify.inputs import Array
from certify.model.fourier import Fourier
from certify.model.grid import coordinates
from certify.recovery.assumptions import Assumptions
from certify.recovery.feasibility import MARGIN
from certify.recovery.result import Recovery
from certify.solvers.gridless.peaks import unit_jets
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.signal import Signal

if TYPE_CHECKING:
    from matplotlib.axes import Axes

STATUSES = {
    "regular": "the minimiser leaves a residual",
    "empty": "λ ≥ λ_max, so the minimiser is 0",
    "exact": "σ̂ = 0 with few spikes: the data are noiseless",
    "overfitting": "σ̂ = 0 with too many spikes to be determined: any noise is fitted as well",
}
PROOFS = {True: f"proved: |p| ≤ 1 + {MARGIN:g}", False: "REFUTED: |p| exceeds 1", None: "undecided"}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class OffGridRecovery(Recovery):
    """The result of BLASSO, CBLasso or the Beurling minimal extrapolation.

    Here `residual_rms` is that of `raw`, ‖y − Φ·raw‖/√n: CBLasso's σ̂. Shrinkage makes it too
    large, and for complex noise it estimates √2·σ0. `noise_std` estimates σ0 from the refit, and
    is NaN where that leaves no degree of freedom.

    Attributes:
        status: `regular`, `empty`, `exact` or `overfitting`.
        lam_max: The least λ at which the minimiser is 0.
        rigorous: Whether a proof of the dual polynomial's feasibility was asked for.
        proved: Whether it was proved (True), refuted (False) or neither (None).
    """

    status: str
    lam_max: float
    rigorous: bool = False
    proved: bool | None = None
    _scan: Scan
    _residual: Signal
    _bound: float

    @property
    def region(self) -> Region:
        """The box that was searched, from `.start` to `.stop`."""
        return self._scan.region

    def dual_polynomial(self, x: ArrayLike) -> Array:
        """Return p(x) = ⟨φ(x)/‖φ(x)‖, dual vector⟩: |p| ≤ 1, and p = a/|a| at the spikes of `raw`.

        In several dimensions, `x` has its coordinates on the last axis.
        """
        points, d = coordinates(x, "x"), self._operator.dimension
        if d > 1 and points.shape[-1:] != (d,):
            raise InputError(f"x must have {d} coordinates on its last axis, not {points.shape}")
        values = unit_jets(self._scan, self._residual.correlate, points.reshape(-1, d))[:, 0]
        return np.reshape(values / self._bound, points.shape if d == 1 else points.shape[:-1])

    @property
    def assumptions(self) -> Assumptions:
        """The hypotheses of the CBLasso theorems, with the estimate in place of the truth."""
        operator = self._operator
        if self.method != "cblasso" or not isinstance(operator, Fourier) or operator.fc is None:
            raise InputError("the theorems are about method='cblasso' with Fourier(fc)")
        return Assumptions.of(operator.fc, self.spikes, self.lam, self.noise_std, self.residual_rms)

    def headline(self) -> str:
        overfits = " It OVERFITS: σ̂ = 0." * (self.status == "overfitting")
        return super().headline() + overfits

    def fit_rows(self) -> list[tuple[str, str]]:
        rows = [("status", f"{self.status}: {STATUSES[self.status]}"), *super().fit_rows()]
        return rows + [("dual feasibility", PROOFS[self.proved])] * self.rigorous

    def plot_dual(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the dual polynomial, and the spikes at which its modulus reaches 1."""
        from certify.plots.dual_polynomial import plot_dual_polynomial

        return plot_dual_polynomial(self, ax)
