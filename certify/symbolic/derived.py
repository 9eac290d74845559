"""The paper's κ̃ⱼ, K0, K1, K2, g and G (section 5), derived from κ by SymPy."""

from functools import cached_property

import sympy

from certify.arithmetic import balls
from certify.errors import InputError
from certify.symbolic.exact_series import quotient
from certify.symbolic.parser import symbol
from certify.symbolic.profile import Profile
from certify.symbolic.program import ball_constant
from certify.symbolic.rewriting import with_bessel

TAU, S_A, S_B = sympy.symbols("tau s_a s_b")
_REAL_X = symbol("x")
_LATEX_NAMES = {
    "kappa": r"\kappa",
    "kappa_1": r"\tilde\kappa_1",
    "kappa_2": r"\tilde\kappa_2",
    "K0": "K_0",
    "K1": "K_1",
    "K2": "K_2",
}


class Derived:
    """The formulas of one kernel, each computed when it is first asked for."""

    def __init__(self, kappa: sympy.Expr, profile: Profile, x: sympy.Symbol) -> None:
        self._profile, self._x = profile, x
        self.kappa = kappa.xreplace({_REAL_X: x})
        # With |x| in it, κ is differentiated for x > 0, and the results are reflected.
        self._reflected = kappa.has(sympy.Abs, sympy.sign, sympy.besselk)
        branch = profile.branch.xreplace({profile.x: _REAL_X})
        self._derivatives = [branch if self._reflected else kappa]

    def normalized(self, j: int) -> sympy.Expr:
        """Return κ̃ⱼ of κ/κ(0)."""
        while len(self._derivatives) <= j:
            slope = self._derivatives[-1].diff(_REAL_X)
            slope = slope.replace(sympy.Heaviside, lambda u, *_: (1 + sympy.sign(u)) / 2)
            self._derivatives.append(slope.replace(sympy.DiracDelta, lambda *_: sympy.S.Zero))
        peak, bend = self._constants
        scaled = self._derivatives[j] / peak * (-peak / bend) ** sympy.Rational(j, 2)
        tidy = sympy.factor_terms(scaled)
        if self._reflected:
            tidy = with_bessel(tidy.xreplace({_REAL_X: self._profile.x}))
            return tidy.xreplace({self._profile.x: sympy.Abs(self._x)}) * sympy.sign(self._x) ** (
                j % 2
            )
        return tidy.xreplace({_REAL_X: self._x})

    @cached_property
    def _constants(self) -> tuple[sympy.Expr, sympy.Expr]:
        """κ(0) and κ″(0) exactly, from the Taylor series of κ's numerator and denominator."""
        x = self._profile.x
        if exact := quotient(self._profile.branch, x, sympy.S.Zero, 3):
            p, q = exact.series
            peak = p[0] / q[0]
            found = peak, 2 * (p[2] - peak * q[2]) / q[0]  # since κ′(0) = 0
            if self._confirmed(found):
                return found
        series = self._profile.branch.series(x, 0, 3, "+").removeO().expand()
        found = series.coeff(x, 0), 2 * series.coeff(x, 2)
        if not self._confirmed(found):
            raise InputError("SymPy finds no closed form for the kernel's κ(0) and κ″(0)")
        return found

    def _confirmed(self, constants: tuple[sympy.Expr, sympy.Expr]) -> bool:
        if not all(value.is_number and value.is_real for value in constants):
            return False
        with balls.precision(256):
            pairs = zip(constants, self._profile.at_zero[:3:2], strict=True)
            return all(ball_constant(value).overlaps(known) for value, known in pairs)

    @cached_property
    def _k(self) -> list[sympy.Expr]:
        return [self.normalized(j) for j in range(3)]

    @cached_property
    def K0(self) -> sympy.Expr:
        """κ² + τ²κ̃₁²."""
        return sympy.factor_terms(self._k[0] ** 2 + TAU**2 * self._k[1] ** 2)

    @cached_property
    def K1(self) -> sympy.Expr:
        """κ̃₁(κ + τ²κ̃₂)."""
        return sympy.factor_terms(self._k[1] * (self._k[0] + TAU**2 * self._k[2]))

    @cached_property
    def K2(self) -> sympy.Expr:
        """κ̃₁²/τ² + κ̃₂²."""
        return sympy.factor_terms(self._k[1] ** 2 / TAU**2 + self._k[2] ** 2)

    @cached_property
    def g(self) -> sympy.Expr:
        """s_a·κ − s_b·κ̃₁/τ."""
        return sympy.factor_terms(S_A * self._k[0] - S_B * self._k[1] / TAU)

    @cached_property
    def G(self) -> sympy.Expr:
        """s_a²K0 + s_b²K2 − 2·s_a·s_b·K1/τ."""
        return S_A**2 * self.K0 + S_B**2 * self.K2 - 2 * S_A * S_B * self.K1 / TAU

    def formulas(self, latex: bool) -> dict[str, str]:
        """Return every formula by name."""
        named = {"kappa": self.kappa, "kappa_1": self._k[1], "kappa_2": self._k[2]}
        named |= {name: getattr(self, name) for name in ("K0", "K1", "K2", "g", "G")}
        return {name: sympy.latex(f) if latex else str(f) for name, f in named.items()}

    def typeset(self) -> str:
        """Return κ, κ̃₁, κ̃₂, K0, K1 and K2 as one LaTeX display."""
        formulas = self.formulas(latex=True)
        lines = r" \\ ".join(f"{tex}(x) &= {formulas[name]}" for name, tex in _LATEX_NAMES.items())
        return rf"$$\begin{{aligned}} {lines} \end{{aligned}}$$"
