"""`certify kernel` and `certify constants`."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import certify as ct
from certify.cli import values
from certify.cli.command import Answer, verb
from certify.cli.operators import KERNEL, chosen_kind, operator_of
from certify.cli.settings import Problem, Setting
from certify.cli.status import verdict
from certify.display import Result
from certify.errors import InputError

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from certify.proofs.kernel_report import KernelConstants

# Lemma 5 as the paper prints it, for σ = 1: the radius, and the bounds that it claims beyond it.
LEMMA_5_RADIUS = 0.3
LEMMA_5_BOUNDS = {"far_k0": 0.9962, "far_k2": 0.8854}


@dataclass(frozen=True, repr=False, eq=False)
class Formulas(Result):
    """A kernel's derived formulas, and the range of τ that Theorem 3 admits."""

    kernel: str
    formulas: dict[str, str]
    curvature: float
    tau_range: tuple[float, float] | None
    _kernel: Any
    _plot_options: dict[str, float]

    def headline(self) -> str:
        return self.kernel

    def rows(self) -> list[tuple[str, str]]:
        admitted = "none: it needs four derivatives"
        if self.tau_range is not None:
            admitted = "{:.8g} ≤ τ < {:.8g}".format(*self.tau_range)
        return [("√|κ″(0)/κ(0)|", f"{self.curvature:.8g}"), ("range of τ", admitted)]

    def plot(self) -> "Axes":
        """Draw K0, K1 and K2."""
        return self._kernel.plot(**self._plot_options)

    def __repr__(self) -> str:
        # Never wrapped, so that a formula can be pasted.
        lines = [f"  {name} = {formula}" for name, formula in self.formulas.items()]
        return "\n".join([super().__repr__(), *lines])


@dataclass(frozen=True, repr=False, eq=False)
class Lemma5(Result):
    """The Gaussian kernel's proved constants, held against the figures that the paper prints."""

    constants: "KernelConstants"

    @property
    def holds(self) -> bool | None:
        """Whether the hypotheses and both of the paper's bounds are proved, or one is refuted."""
        states = [self.constants.holds, *map(self._bound_holds, LEMMA_5_BOUNDS)]
        return False if False in states else None if None in states else True

    def _bound_holds(self, name: str) -> bool | None:
        found, claimed = getattr(self.constants, name), LEMMA_5_BOUNDS[name]
        return True if found.upper < claimed else False if found.lower > claimed else None

    def headline(self) -> str:
        state = {True: "proved", False: "refuted", None: "undecided"}[self.holds]
        return f"Lemma 5 is {state}. {self.constants.reason}"

    def rows(self) -> list[tuple[str, str]]:
        found = {name: getattr(self.constants, name) for name in LEMMA_5_BOUNDS}
        return [
            (f"sup {far.formula}", f"paper: {LEMMA_5_BOUNDS[name]}; sharp: {far.interval()}")
            for name, far in found.items()
        ] + self.constants.rows()

    def to_dict(self) -> dict[str, Any]:
        return self.constants.to_dict() | {"holds": self.holds, "paper": dict(LEMMA_5_BOUNDS)}

    def plot(self) -> "Axes":
        """Draw the far-region functions."""
        return self.constants.plot()


def _kernel_of(problem: Problem) -> Any:
    operator = operator_of(problem)
    if operator.dimension > 1:
        raise InputError("this command takes a kernel of one axis")
    return operator


@verb(
    {
        **KERNEL,
        "Formulas": [
            Setting("latex", values.switch, "", "Print them as LaTeX."),
            Setting("tau", values.positive, "TAU", "The τ of the plot. Default: 0.9."),
        ],
    }
)
def kernel(problem: Problem) -> Answer:
    """Print the formulas that follow from a kernel: κ̃₁, κ̃₂, K0, K1, K2, g and G.

    \b
    certify kernel --kernel '1/(1 + (x/w)^2)' --parameters w=2 --latex
    """
    found = _kernel_of(problem)
    taus = found.tau_range if found.kernel.smoothness >= 4 else None
    formulas = found.formulas(**problem.given("latex"))
    return Answer(
        Formulas(repr(found), formulas, found.curvature, taus, found, problem.given("tau"))
    )


@verb(
    {
        **KERNEL,
        "Hypotheses": [
            Setting("tau", values.by_axis, "LOW,HIGH", "One τ, or a range. Default: 0.8,1."),
            Setting("radius", values.real, "R", "The near region's, in units of x. Default: best."),
            Setting("gamma", values.formula, "FORMULA", "The bound on γ. Default: Lemma 5's."),
            Setting("separation", values.real, "DISTANCE", "The least between spikes, for δ_min."),
        ],
    }
)
def constants(problem: Problem) -> Answer:
    """Prove or refute Theorem 3's hypotheses for a kernel.

    With no kernel it takes Lemma 5's: the Gaussian with σ = 1, and a radius of 0.3.

    \b
    certify constants
    certify constants --cauchy-kernel 1 --tau 0.7,0.9 --separation 40
    """
    options = problem.given("tau", "radius", "gamma", "separation")
    found: Any
    if chosen_kind(problem) or problem.given("parameters", "period"):
        found = ct.kernel_constants(_kernel_of(problem), **options)
    else:
        found = ct.kernel_constants(ct.GaussianKernel(1), **{"radius": LEMMA_5_RADIUS} | options)
        found = found if problem.given("tau", "radius", "gamma") else Lemma5(found)
    return Answer(found, verdict(found.holds))
