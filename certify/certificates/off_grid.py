"""`check(method="blasso")`: does BLASSO keep the spikes, and add none, as noise and λ vanish?"""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.arithmetic import FLOAT_BITS, to_float
from certify.certificates.analysis import (
    DECISIVE_SHARE,
    DIGITS_BUDGET,
    LARGEST_MISS,
    MAX_COEFFICIENTS,
    VERDICT_BUDGET,
)
from certify.certificates.conditions import PRECISIONS
from certify.certificates.continuum import Summit, summit
from certify.certificates.functions import user_points, user_values
from certify.certificates.placement import checked_amplitudes
from certify.certificates.region import region_of
from certify.certificates.report import VERDICTS, Condition, position
from certify.certificates.vanishing import Vanishing
from certify.display import Result, point
from certify.errors import ConvergenceWarning, InputError
from certify.inputs import Array
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.solvers.fit import Fit, Penalty
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.signal import signal
from certify.solvers.gridless.sliding import minimise, peaks_of
from certify.threads import one_thread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Bounds on the error of η_V: the one sought where bits come cheap, and the most that is searched.
ETA_ACCURACY, LARGEST_ERROR = 1e-9, 1e-4
# In several dimensions the search climbs in float64, and cannot see a ridge flatter than this.
LEAST_CURVATURE = 1e-7
SOLVER_GAP = 1e-10
# Below this share of ‖y‖, a residual of the size of λ has too few digits for that gap.
LEAST_LAM = 1e-7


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
        with _certificate(self.operator, self.spikes, self.bits) as found:
            jets = found.p.eta(arithmetic.like(found.p.centres, points), order)
            return user_values(jets, dimension, order, shape)

    certificate = eta

    def solve(self, lam: float) -> Spikes:
        """Return BLASSO's minimiser for the spikes' noiseless data."""
        scan = Scan(self.operator, Region.of(self.operator, self.region))
        spikes, gap = _minimiser(scan, self.spikes, inputs.positive(lam, "lam"))
        if gap > 100 * SOLVER_GAP:
            warnings.warn(
                f"the solver stopped at a gap of {gap:.2g}", ConvergenceWarning, stacklevel=2
            )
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


@contextmanager
def _certificate(operator: Operator, spikes: Spikes, bits: int) -> Iterator[Vanishing]:
    with arithmetic.precision(bits) as lift:
        yield Vanishing(operator, spikes, lift, bits)


@one_thread
def check_off_grid(
    operator: Operator,
    spikes: Spikes,
    grid: Grid | None,
    *,
    noise_norm: float | None,
    rigorous: bool,
) -> OffGridReport:
    """Return `check` for BLASSO. A grid only says where spikes may lie."""
    if noise_norm:
        raise InputError(
            "BLASSO's verdict is for vanishing noise, so it cannot answer for a noise_norm: "
            "leave that out, or use a method on a grid"
        )
    if rigorous and operator.dimension > 1:
        raise InputError("BLASSO's certificate can be proved in one dimension only")
    if grid is not None:
        inputs.instance(grid, "grid", Grid)
    checked_amplitudes(spikes.amplitudes, nonnegative=False)
    x = operator.points_of(spikes)
    if x.size + 2 * len(x) > MAX_COEFFICIENTS:
        raise InputError(
            f"{len(x):,} spikes are too many: the limit is {MAX_COEFFICIENTS:,} coefficients"
        )
    if len(np.unique(Region.of(operator, None).place(x), axis=0)) < len(x):
        raise InputError("two spikes have the same position: add their amplitudes")
    # The search in balls costs about a product a sample, or twenty a spike, at each of its points.
    work = (sum(operator.shape or ()) + 20 * len(x)) * 100 * len(x) * 10**operator.dimension + len(
        x
    ) ** 3
    if rigorous and work + 500 * sum(operator.shape or ()) ** 2 > 10 * VERDICT_BUDGET:
        raise InputError("this problem is too large to prove in ball arithmetic")
    precisions = PRECISIONS[rigorous:] if rigorous or work < VERDICT_BUDGET else PRECISIONS[:1]
    for bits in precisions:
        with _certificate(operator, spikes, bits) as certificate:
            wanted = ETA_ACCURACY if work < DIGITS_BUDGET else LARGEST_ERROR
            if certificate.error > wanted and bits < precisions[-1]:
                continue
            report, final = _examine(certificate, spikes, grid, rigorous)
        if final:
            break
    return report


def _examine(
    certificate: Vanishing, spikes: Spikes, grid: Grid | None, rigorous: bool
) -> tuple[OffGridReport, bool]:
    """Return the report at this precision, and whether more bits would be of no use."""
    operator, x, bits = certificate.p.operator, spikes.points, certificate.bits
    region, closed = region_of(certificate, x, grid)
    scan, exists = Scan(operator, region), certificate.error <= LARGEST_ERROR
    exists &= certificate.miss <= LARGEST_MISS
    top = (
        summit(certificate, x, scan)
        if exists
        else Summit(np.nan, None, certificate.miss > LARGEST_MISS)
    )
    bends, error = certificate.curvatures() if exists else (np.full(1, np.nan), 0.0)
    bend, flattest = float(bends.min()), x[bends.argmin()]
    bent = bend > 0 if error < DECISIVE_SHARE * abs(bend) else None
    below = top.margin > 0 if top.sure else None
    final = top.sure and (bent is not None or not below)
    if below and (not closed or (operator.dimension > 1 and 0 < bend < LEAST_CURVATURE)):
        below = None
    if below and not bent:  # |η_V| then passes 1, or may do, right beside a spike
        below, top = bent, Summit(0.0, flattest, True)

    notes, proved = [], rigorous and below is False and not certificate.singular
    if rigorous and below and not certificate.singular:
        from certify.certificates.off_grid_proof import prove

        unbounded = grid is None and operator.extent[0] is None
        obstacle, witness = prove(certificate, x[:, 0], region, unbounded)
        proved = obstacle is None
        if witness is not None:
            (margin,), (blur,) = certificate.margins(np.array([witness]))
            proved, top = bool(margin < -blur), Summit(float(margin), np.array(witness), True)
            below = False if proved else None
        elif not proved:
            notes.append(f"The search finds |η_V| < 1, but the proof fails: {obstacle}.")
    independent, weakest = certificate.injectivity
    recoverable = (
        False if False in (below, bent) else (below and bent and independent.holds) or None
    )
    exact, where = bits > FLOAT_BITS, None if top.where is None else position(top.where)
    report = OffGridReport(
        recoverable=recoverable,
        reason=_reason(recoverable, exists, bent, top, flattest),
        ic=Condition(below, 1 - top.margin, top.margin, where, proved, "|η_V| < 1"),
        curvature=Condition(
            bent,
            bend,
            bend,
            position(flattest),
            exact and bent is not None and operator.dimension == 1,
            "curvature",
        ),
        nullspace=Condition(
            independent.holds,
            independent.margin,
            independent.margin,
            position(x[weakest]),
            exact and bool(independent.holds),
            "injectivity",
        ),
        lam_max=_lam_max(scan, spikes),
        confirmed=None,
        p0=_p0(certificate) if exists else None,
        region=tuple(zip(region.start.tolist(), region.stop.tolist(), strict=True)),
        notes=tuple(notes),
        bits=bits,
        _operator=operator,
        _spikes=spikes,
    )
    return replace(report, confirmed=_confirm(report, scan)), final


def _reason(
    recoverable: bool | None, exists: bool, bent: bool | None, top: Summit, flattest: Array
) -> str:
    if recoverable:
        return (
            "For vanishing noise and λ, BLASSO returns one spike near each true one and no other."
        )
    if recoverable is None:
        return "Whether |η_V| stays below 1 off the spikes, and bends down at them, is not settled."
    if not exists:
        return "There are too few measurements: no η_V takes the spikes' signs and is flat at them."
    if bent is False:
        return f"|η_V| bends upward at x = {point(flattest)}, so BLASSO splits or moves that spike."
    return (
        f"|η_V| reaches {1 - top.margin:.6g} at x = {point(top.where)}, so even for vanishing "
        "noise BLASSO returns other spikes than these."
    )


def _p0(certificate: Vanishing) -> Array:
    p, shape = certificate.p, certificate.p.operator.shape
    if shape is None:
        return to_float(p.weights).T
    return to_float(p.samples).reshape(shape)


def _lam_max(scan: Scan, spikes: Spikes) -> float:
    return peaks_of(scan, signal(scan.operator, spikes), share=1.0).top


def _minimiser(scan: Scan, spikes: Spikes, lam: float) -> tuple[Spikes, float]:
    """Return BLASSO's minimiser and its gap. The problem is convex, so the start cannot bias it."""
    operator, x = scan.operator, scan.region.place(spikes.points)
    start = Fit(signal(operator, spikes), x, spikes.amplitudes / operator.normalizer(x)[:, 0, 0])
    solution = minimise(scan, start, Penalty(floor=lam), SOLVER_GAP)
    return solution.fit.spikes(), solution.gap


def _confirm(report: OffGridReport, scan: Scan) -> bool | None:
    """Ask the solver at a λ that should be small enough, and at a smaller one if it disagrees."""
    margin = (
        abs(report.ic.margin)
        if not report.recoverable
        else min(report.ic.margin, report.curvature.margin)
    )
    if report.recoverable is None or not margin > 0:
        return None
    sizes = np.abs(
        report.spikes.amplitudes / report.operator.normalizer(report.spikes.points)[:, 0, 0]
    )
    lam = 0.05 * sizes.min() * min(margin, 1) * report.nullspace.margin**3
    least, solved = LEAST_LAM * sizes.max(), []
    for trial in sorted({max(lam, 100 * least), max(lam / 30, least)}, reverse=True):
        found, gap = _minimiser(scan, report.spikes, trial)
        solved.append(gap <= 1e-3 * min(margin, 1) and trial < 0.01 * sizes.min())
        if solved[-1] and (len(found) == len(sizes)) == report.recoverable:
            return True
    return False if all(solved) and lam / 30 >= least else None
