"""What `check` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.certificates.case import Case, Noise, dual_vector
from certify.certificates.functions import user_points, user_values
from certify.display import Result, point
from certify.errors import InputError, warn_short
from certify.inputs import Array
from certify.solvers.group_lasso import GroupLassoSolution

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHOD_NAMES = {"sr-lasso": "SR-Lasso", "lasso": "Lasso", "cbp": "C-BP"}
VERDICTS = {True: "Recoverable", False: "Not recoverable", None: "Undecided"}
# `Report.solve` aims this low, so that its support is right even near a window's edge.
SOLVE_OPTIMALITY = 1e-12

type Position = float | tuple[float, ...]


@dataclass(frozen=True, repr=False)
class Condition(Result):
    """A condition, with its margin and where it is worst.

    Attributes:
        holds: None only where no precision decides it.
        value: For (IC), the largest ‖Γⱼ*p0‖ off the support, not squared; for C-BP, the left side
            of (IC_h). For (N), the same as the margin.
        margin: For (IC), 1 − value, accurate even where the value rounds to 1. For (N), the least
            singular value of the matrix with columns Γᵢ sign(z*)ᵢ.
        worst: The position, or for a plain matrix the group, that sets the margin.
        proved: Whether ball arithmetic proved the verdict. Otherwise it is floating point, with
            the rounding error bounded.
        name: The paper's name for it.
    """

    holds: bool | None
    value: float
    margin: float
    worst: Any
    proved: bool
    name: str

    def headline(self) -> str:
        return f"{self.name} {self.summary()}"

    def summary(self) -> str:
        """Return the verdict and its figures, without the name."""
        verdict = {True: "holds", False: "fails", None: "is undecided"}[self.holds]
        if np.isnan(self.margin):
            return verdict
        value = "" if self.value == self.margin else f"value {self.value:.8g}, "
        place = (
            f"x = {point(self.worst)}"
            if isinstance(self.worst, float | tuple)
            else f"group {self.worst}"
        )
        where = "" if self.worst is None else f", worst at {place}"
        how = "proved" if self.proved else "floating point"
        return f"{verdict}: {value}margin {self.margin:.4g}{where} ({how})"


def position(x: Array) -> Position:
    """Return a point (d,) as the user writes it."""
    return float(x[0]) if len(x) == 1 else tuple(x.tolist())


@dataclass(frozen=True, repr=False, eq=False)
class Report(Result):
    """Whether spikes can be recovered on a grid, at which λ, and under how much noise.

    Attributes:
        recoverable: Whether some λ returns exactly the cells nearest the spikes from their true,
            off-grid data; with `noise_norm`, whether one λ does so for every such noise.
        reason: Why, in a sentence.
        ic: (IC), or (IC_h) for C-BP.
        nullspace: (N).
        windows: The open intervals of λ that give the right support with no noise.
        lam_max: The least λ at which the solution is 0.
        lam: The λ with the largest noise radius, or None if there is no window.
        noise_radius: No noise of smaller norm changes the support at `lam`. 0 with no window.
        breaking_noise: The norm of a noise that was found to change it. 0 with no window.
        retained: The smallest share of an amplitude that survives at `lam`.
        fragile: Whether that share is below 5%.
        confirmed: Whether the full solver agreed; None where it cannot be accurate enough.
        p0: The minimal-norm certificate, shaped like the data. For a kernel with no samples, the
            rows of coefficients (u, v) of its columns.
        support: The cell of each spike, numbered in C order.
        ties: The spikes that lie on the border of two cells.
        notes: What else a reader should know.
        bits: The precision that the verdicts needed; 53 is float64.
        theorem: With `rigorous=True`, the constants of the paper's Theorem 2, where it applies.
    """

    recoverable: bool | None
    reason: str
    ic: Condition
    nullspace: Condition
    windows: tuple[tuple[float, float], ...]
    lam_max: float
    lam: float | None
    noise_radius: float
    breaking_noise: float | None
    retained: float | None
    fragile: bool
    confirmed: bool | None
    p0: Array | None
    method: str
    tau: Position
    noise_norm: float | None
    support: Array
    ties: tuple[int, ...]
    notes: tuple[str, ...]
    bits: int
    theorem: Result | None
    _case: Case
    _certificate_bits: int
    _breaking: Noise | None
    _confirmation: str

    def eta(self, x: ArrayLike, order: int = 0) -> Array:
        """Return η(x) = ⟨φ(x)/‖φ(x)‖, p0⟩ or a derivative; for C-BP this is η_V.

        In several dimensions, x has its coordinates on the last axis, and orders 1 and 2 give
        gradients and Hessians.
        """
        return self._evaluate(x, inputs.whole(order, "order", most=4), squared=False)

    def certificate(self, x: ArrayLike, order: int = 0) -> Array:
        """Return the paper's f0(x), which is squared, or a derivative; for C-BP, η_V(x)."""
        order = inputs.whole(order, "order", most=2)
        return self._evaluate(x, order, squared=self.method != "cbp")

    def solve(self, lam: float | None = None, *, noise: float = 0.0) -> GroupLassoSolution:
        """Run the full solver on the spikes' data. The solution's `support` lists cells.

        Args:
            lam: λ; by default the recommended one.
            noise: The norm of a noise to add, in the direction of the breaking noise.
        """
        if lam is None and self.lam is None:
            raise InputError("there is no recommended λ: give one")
        lam = inputs.positive(self.lam if lam is None else lam, "lam")
        data = self._case.observation
        if inputs.positive(noise, "noise", or_zero=True):
            data = self._case.with_noise(self._breaking_direction(), noise)
        solution = self._case.solve(data, lam, SOLVE_OPTIMALITY)
        if not solution.converged:
            message = f"the solver stopped at a relative gap of {solution.gap:.2g}"
            warn_short(message)
        return solution

    def worst_noise(self) -> Array:
        """Return the samples of the noise whose norm is `breaking_noise`."""
        samples = self._breaking_direction().samples
        if samples is None:
            raise InputError(f"{self.operator!r} has no samples: use solve(noise=...) instead")
        return np.reshape(samples * self.breaking_noise, self.operator.shape)

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the certificate over the grid with a zoom near 1, and the windows of λ."""
        from certify.plots.report import plot_report

        return plot_report(self, ax)

    @property
    def operator(self) -> Any:
        """The operator that was checked."""
        return self._case.design.operator

    @property
    def grid(self) -> Any:
        """The grid that was checked."""
        return self._case.design.grid

    @property
    def spikes(self) -> Any:
        """The spikes that were checked."""
        return self._case.spikes

    def headline(self) -> str:
        return f"{VERDICTS[self.recoverable]}. {self.reason}"

    def rows(self) -> list[tuple[str, str]]:
        tau = f" with τ = {point(self.tau)}" if self.method == "sr-lasso" else ""
        scope = "the verdict is on this grid and on the raw minimiser"
        rows = [
            ("method", f"{METHOD_NAMES[self.method]}{tau} on {self.grid!r}; {scope}"),
            (self.ic.name, self.ic.summary()),
            (self.nullspace.name, self.nullspace.summary()),
            ("λ windows", f"{describe_windows(self.windows)}; λ_max = {self.lam_max:.6g}"),
        ]
        if self.lam is not None:
            kept = f"every amplitude keeps at least {100 * (self.retained or 0):.3g}%"
            rows.append(("best λ", f"{self.lam:.6g}, where {kept}" + self.fragile * ": fragile"))
            breaks = (
                ""
                if self.breaking_noise is None
                else f"; one of norm {self.breaking_noise:.4g} breaks it"
            )
            rows.append(
                (
                    "noise",
                    f"the support survives any noise of norm below {self.noise_radius:.4g}{breaks}",
                )
            )
        rows.append(("solver", self._confirmation))
        rows += [("note", note) for note in self.notes]
        if self.theorem is not None:
            rows += [("Theorem 2", self.theorem.headline()), *self.theorem.rows()]
        return rows

    def _breaking_direction(self) -> Noise:
        if self._breaking is None:
            raise InputError("no breaking noise was found: there is no window to break")
        return self._breaking

    def _evaluate(self, x: ArrayLike, order: int, squared: bool) -> Array:
        design = self._case.design
        points, shape = user_points(x, design.grid.dimension)
        with self._case.analysis(self._certificate_bits) as analysis:
            if not analysis.inverse.known[0]:
                raise InputError("the certificate is lost in rounding at every precision tried")
            p0 = dual_vector(analysis)
            points = arithmetic.like(p0.centres, points)
            jets = p0.f0(points, order, design.tau) if squared else p0.eta(points, order)
            jets = arithmetic.real(jets) if design.nonnegative else jets
            return user_values(jets, design.grid.dimension, order, shape)


def describe_windows(windows: tuple[tuple[float, float], ...]) -> str:
    """Return the windows as text, with enough digits to tell each one's edges apart."""

    def describe(low: float, high: float) -> str:
        digits = 6 + max(0, int(-np.log10(1 - low / high)) - 2)
        return f"({low:.{digits}g}, {high:.{digits}g})"

    return " and ".join(describe(*window) for window in windows) or "none"
