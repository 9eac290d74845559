"""Translation-invariant operators: ⟨φ(x), φ(x′)⟩ = κ(x − x′).

SymPy is loaded only when a formula is read or asked for.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from certify import arithmetic, inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model.operator import Operator
from certify.symbolic.limits import MAX_ORDER

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from sympy import Expr, Symbol

    from certify.symbolic.derived import Derived
    from certify.symbolic.profile import Profile


def _symbol(name: str) -> "Symbol":
    from sympy import Symbol

    return Symbol(name)


class TranslationInvariant(ABC):
    """The functions of the paper's section 5, for any operator that has a `kernel`.

    They are SymPy expressions in `x` and the plain symbols `tau`, `s_a` and `s_b`, with parameters
    replaced by their exact values. All but `kappa` are those of κ/κ(0).
    """

    tau = property(lambda _: _symbol("tau"), doc="The symbol for τ.")
    s_a = property(lambda _: _symbol("s_a"), doc="The symbol for a/‖(a, b)‖.")
    s_b = property(lambda _: _symbol("s_b"), doc="The symbol for b/‖(a, b)‖.")

    @property
    @abstractmethod
    def kernel(self) -> Kernel:
        """The kernel of this operator's atoms."""

    @property
    def x(self) -> "Symbol":
        """The symbol for the distance: the formula's own, if it is a SymPy expression."""
        own = getattr(self.kernel.formula, "free_symbols", ())
        return next((symbol for symbol in own if symbol.name == "x"), _symbol("x"))

    @property
    def kappa(self) -> "Expr":
        """κ(x)."""
        return self.kernel._derived.kappa

    def normalized(self, j: int) -> "Expr":
        """Return κ̃ⱼ = κ⁽ʲ⁾/|κ″(0)|^(j/2). So κ̃₂(0) = −1."""
        return self.kernel._derived.normalized(self.kernel._available(j))

    @property
    def K0(self) -> "Expr":
        """κ² + τ²κ̃₁² (equation 25)."""
        return self.kernel._derived.K0

    @property
    def K1(self) -> "Expr":
        """κ̃₁(κ + τ²κ̃₂) (equation 25)."""
        return self.kernel._derived.K1

    @property
    def K2(self) -> "Expr":
        """κ̃₁²/τ² + κ̃₂² (equation 25)."""
        return self.kernel._derived.K2

    @property
    def g(self) -> "Expr":
        """s_a·κ − s_b·κ̃₁/τ, the η of a lone spike (equation 27)."""
        return self.kernel._derived.g

    @property
    def G(self) -> "Expr":
        """s_a²K0 + s_b²K2 − 2·s_a·s_b·K1/τ, the f0 of a lone spike (equations 28 and 29)."""
        return self.kernel._derived.G

    @property
    def curvature(self) -> float:
        """√|κ″(0)/κ(0)|, the reciprocal of the kernel's width."""
        peak, _, second = self.kernel.derivatives(np.zeros(()), 2)
        return math.sqrt(-second / peak)

    @property
    def tau_range(self) -> tuple[float, float]:
        """The ends of |κ″(0)|/√κ⁗(0) ≤ τ < 1 (equation 26)."""
        peak, _, second, _, fourth = self.kernel.derivatives(np.zeros(()), 4)
        return min(1.0, float(-second / math.sqrt(peak) / math.sqrt(fourth))), 1.0

    def K(self, x: Any, tau: float) -> Array:
        """Return the values of K0, K1 and K2 on a new first axis, accurate at every x."""
        tau, k = inputs.positive(tau, "tau"), self.curvature
        jet = self.kernel.derivatives(inputs.reals(x, "x"), 2) / self.kernel.derivative(0.0)
        k0, k1, k2 = jet[0], jet[1] / k, jet[2] / k**2
        return np.stack([k0**2 + (tau * k1) ** 2, k1 * (k0 + tau**2 * k2), (k1 / tau) ** 2 + k2**2])

    def formulas(self, latex: bool = False) -> dict[str, str]:
        """Return κ, κ̃₁, κ̃₂, K0, K1, K2, g and G by name, as text or as LaTeX."""
        return self.kernel._derived.formulas(latex)

    def plot(self, ax: "Axes | None" = None, tau: float = 0.9) -> "Axes":
        """Draw K0, K1 and K2 against x, as in the paper's Figure 3."""
        from certify.plots.kernel import plot_kernel

        return plot_kernel(self.kernel, inputs.positive(tau, "tau"), ax)

    def _repr_latex_(self) -> str:
        return self.kernel._derived.typeset()


class Kernel(TranslationInvariant, Operator):
    """The operator, with no samples, whose atoms have ⟨φ(x), φ(x′)⟩ = κ(x − x′).

    Args:
        formula: κ, as text in `x` or as a SymPy expression. κ(0) need not be 1.
        parameters: Values for the formula's other names.
        period: The period of κ, as a number or as a constant formula such as "2*pi".

    Raises:
        InputError: If κ is not real, even, twice differentiable and periodic as stated, or is
            evidently not positive definite.
    """

    # Whether the formula is known to round well away from its peak, so needs no error bound.
    _stable = False

    def __init__(
        self,
        formula: "str | Expr",
        parameters: Mapping[str, Any] | None = None,
        period: "float | str | Expr | None" = None,
    ) -> None:
        from certify.symbolic.admissible import admit

        expression, exact_period = admit(formula, parameters, period)
        self._define(formula, parameters, None if exact_period is None else float(exact_period))
        self._exact = expression, exact_period

    def _define(
        self, formula: "str | Expr", parameters: Mapping[str, Any] | None, period: float | None
    ) -> None:
        self.formula, self.parameters, self.period = formula, dict(parameters or {}), period

    @property
    def kernel(self) -> Kernel:
        """This kernel."""
        return self

    @property
    def periods(self) -> tuple[float | None, ...]:
        """The period, as every operator gives it."""
        return (self.period,)

    @property
    def smoothness(self) -> float:
        """The number of continuous derivatives of κ, or `math.inf`."""
        return self._profile.smoothness

    def derivative(self, x: Any, order: int = 0) -> Array:
        """Return κ⁽ʲ⁾(x) for j = `order`, at floats or at balls, with the shape of `x`."""
        points = inputs.as_array(x, "x")
        if points.dtype != object or not all(hasattr(entry, "rad") for entry in points.flat):
            points = inputs.reals(x, "x")
        return self.derivatives(points, self._available(order))[-1]

    def derivatives(self, x: Array, order: int) -> Array:
        """Return κ(x), κ′(x), … up to `order` on a new first axis, for an array x."""
        if order > min(self.smoothness, MAX_ORDER):
            self._available(order)
        profile = self._profile
        return profile.balls(x, order) if arithmetic.is_ball(x) else profile.floats(x, order)

    def inner(self, x: Array, other: Array, order: int = 0, other_order: int = 0) -> Array:
        """Return (−1)^β κ^(α+β)(xᵢ − otherⱼ) with shape (..., i, α, j, β)."""
        values = self.derivatives(x - other.swapaxes(-1, -2), order + other_order)
        *leading, rows, columns = values.shape[1:]
        pairs = np.empty((*leading, rows, order + 1, columns, other_order + 1), values.dtype)
        for alpha in range(order + 1):
            for beta in range(other_order + 1):
                value = values[alpha + beta]
                pairs[..., alpha, :, beta] = -value if beta % 2 else value
        return pairs

    def self_inner(self, x: Array, order: int, other_order: int) -> Array:
        """Return (−1)^β κ^(α+β)(0) with shape (..., α, β)."""
        origin = arithmetic.like(x, np.zeros((1, 1)))
        pairs = self.inner(origin, origin, order, other_order)[0, :, 0]
        return np.tile(pairs, (*x.shape[:-1], 1, 1))

    def _available(self, order: object) -> int:
        """Return `order` if κ has that derivative."""
        number = inputs.whole(order, "the order of a derivative", most=MAX_ORDER)
        if number > self.smoothness:
            raise InputError(
                f"{self!r} is not smooth enough: this needs {number} continuous derivatives, "
                f"and it has {self.smoothness}"
            )
        return number

    @cached_property
    def _exact(self) -> tuple["Expr", "Expr | None"]:
        from certify.symbolic.parser import exact, parse

        period = None if self.period is None else exact(self.period, "period")
        return parse(self.formula, ["x"], self.parameters), period

    @cached_property
    def _profile(self) -> "Profile":
        from certify.symbolic.profile import profile

        return profile(*self._exact, self._stable)

    @cached_property
    def _derived(self) -> "Derived":
        from certify.symbolic.derived import Derived

        return Derived(self._exact[0], self._profile, self.x)

    def __getstate__(self) -> dict[str, Any]:
        return {
            key: item for key, item in vars(self).items() if key not in ("_profile", "_derived")
        }

    def __repr__(self) -> str:
        parameters = f", parameters={self.parameters}" if self.parameters else ""
        period = "" if self.period is None else f", period={self.period:g}"
        return f"Kernel({str(self.formula)!r}{parameters}{period})"
