"""What `check(method="blasso")` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.certificates.functions import user_points, user_values
from certify.certificates.off_grid.confirmation import SOLVER_GAP, minimiser
from certify.certificates.off_grid.vanishing import vanishing
from certify.certificates.report import VERDICTS, Condition
from certify.display import Result
from certify.errors import InputError, warn_short
from certify.inputs import Array
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.scan import Scan

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False)
class OffGridReport(Result):
    """Whether BLASSO returns one spike near each true one, and no other, as noise and λ vanish.

    The fields of a `Report` that need a finite λ are empty or None here.

    Attributes:
        recoverable: Whether η_V is non-degenerate; None where that is undecided.
        reason: Why, in a sentence.
        ic: |η_V| < 1 off the spikes. `value` is its highest other peak, or 0 if it has none.
        curvature: |η_V| bends down at each spike. `margin` is its least curvature, in widths⁻².
        nullspace: The atoms and their tangents at the spikes are independent.
        lam_max: The least λ at which the solution is 0.
        confirmed: Whether the solver agreed at a small λ; None where it cannot be accurate enough.
        p0: The certificate, shaped like the data; for a kernel, the weights of φ and ∇φ.
        region: The (low, high) along each axis that was searched.
        notes: What else a reader should know.
        bits: The precision that the verdict needed; 53 is float64.
    """

    recoverable: bool | None
    reason: str
    ic: Condition
    curvature: Condition
    nullspace: Condition
    lam_max: float
    confirmed: bool | None
    p0: Array | None
    region: tuple[tuple[float, float], ...]
    notes: tuple[str, ...]
    bits: int
    _operator: Operator
    _spikes: Spikes
    method: str = "blasso"
    windows: tuple[()] = ()
    lam: None = None
    noise_radius: None = None
    breaking_noise: None = None
    retained: None = None

    @property
    def operator(self) -> Operator:
        """The operator that was checked."""
        return self._operator

    @property
    def spikes(self) -> Spikes:
        """The spikes that were checked."""
        return self._spikes

    def eta(self, x: ArrayLike, order: int = 0) -> Array:
        """Return η_V(x) or a derivative. It is complex where the atoms or the amplitudes are."""
        order, dimension = inputs.whole(order, "order", most=4), self.operator.dimension
        points, shape = user_points(x, dimension)
        if self.p0 is None:
            raise InputError(f"there is no certificate. {self.reason}")
        with vanishing(self.operator, self.spikes, self.bits) as found:
            jets = found.p.eta(arithmetic.like(found.p.centres, points), order)
            return user_values(jets, dimension, order, shape)

    certificate = eta

    def solve(self, lam: float) -> Spikes:
        """Return BLASSO's minimiser for the spikes' noiseless data."""
        scan = Scan(self.operator, Region.of(self.operator, self.region))
        spikes, gap = minimiser(scan, self.spikes, inputs.positive(lam, "lam"))
        if gap > 100 * SOLVER_GAP:
            warn_short(f"the solver stopped at a gap of {gap:.2g}")
        return spikes

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw η_V over the region."""
        from certify.plots.off_grid_report import plot_off_grid_report

        return plot_off_grid_report(self, ax)

    def headline(self) -> str:
        return f"{VERDICTS[self.recoverable]}. {self.reason}"

    def rows(self) -> list[tuple[str, str]]:
        region = " × ".join(f"[{low:.6g}, {high:.6g}]" for low, high in self.region)
        solver = {True: "confirms this", False: "contradicts this", None: "cannot confirm this"}
        return [
            ("method", f"BLASSO on {region}; the verdict is for vanishing noise"),
            *((found.name, found.summary()) for found in (self.ic, self.curvature, self.nullspace)),
            ("solver", f"{solver[self.confirmed]} at a small λ; λ_max = {self.lam_max:.6g}"),
            *(("note", note) for note in self.notes),
        ]
