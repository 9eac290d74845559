"""Removable singularities, such as that of sin(x)/x at 0, divided out by Taylor's theorem.

If N and D both vanish to order m at a, then with t = x − a and M = m + TERMS,

    N(x)/tᵐ = (a polynomial in t) + t^TERMS·R(x),

and likewise for D. R(x) is a mean of N⁽ᴹ⁾/M! between a and x, and R′(x) one of N⁽ᴹ⁺¹⁾/(M + 1)!.
Any other variable is a parameter, whose derivative passes into the mean.
"""

import math
from collections.abc import Iterable, Sequence

import sympy as sp
from flint import arb

from certify.errors import InputError
from certify.proofs.compiled import Compiled
from certify.proofs.outward import Ball
from certify.symbolic.exact_series import coefficients, quotient
from certify.symbolic.program import Program, ball_constant
from certify.symbolic.rewriting import PIECEWISE, with_jinc

TERMS = 6
MAX_POINTS = 8


def value_at(formula: sp.Expr, variable: sp.Symbol, point: sp.Expr) -> sp.Expr | None:
    """Return the exact value of a formula where one variable is `point`, or None if it has none."""
    try:
        return coefficients(formula, variable, point, 1)[0]
    except InputError, ValueError:  # the latter from min or max, of a complex number
        return None


def roots(formula: sp.Expr, variable: sp.Symbol, guesses: Iterable[sp.Expr]) -> list[sp.Expr]:
    """Return values of this variable at which a denominator is exactly 0."""
    bases = {p.base for p in formula.atoms(sp.Pow) if p.exp.is_negative and p.base.has(variable)}
    found: set[sp.Expr] = set()
    for base in bases:
        slope = base.diff(variable) if base.is_polynomial(variable) else sp.S.Zero
        is_linear = slope.is_Rational and slope and base.free_symbols == {variable}
        linear = [-base.xreplace({variable: sp.S.Zero}) / slope] if is_linear else []
        found |= {a for a in (*guesses, *linear) if value_at(base, variable, a) == 0}
    return sorted(found, key=sp.default_sort_key)[:MAX_POINTS]


class _Remainder:
    """The R of one numerator or denominator, whose series is cut off at this `order` M."""

    def __init__(
        self, part: sp.Expr, variables: Sequence[sp.Symbol], axis: int, order: int
    ) -> None:
        axes = range(len(variables))
        last = [order * (k == axis) for k in axes]
        slopes = [[n + (k == moved) for k, n in enumerate(last)] for moved in axes]
        self.symbol = sp.Symbol(f"remainder {sp.Dummy().dummy_index}", real=True)
        self.program = Program.of([part], variables).derivatives([[], last, *slopes])
        self.divisors = [math.factorial(alpha[axis]) for alpha in (last, *slopes)]

    def enclose(self, between: Sequence[Ball]) -> list[Ball]:
        """Enclose R and its gradient, on balls that reach to the singular point."""
        part, *jet = self.program.balls(*between)
        if not part.is_finite():
            return [arb.nan()] * len(jet)
        return [value / divisor for value, divisor in zip(jet, self.divisors, strict=True)]


class Patch:
    """A formula in which each quotient that is 0/0 at one `point` of one axis is rewritten.

    Attributes:
        remainders: Empty if there is no such quotient.
    """

    def __init__(
        self, formula: sp.Expr, variables: Sequence[sp.Symbol], axis: int, point: sp.Expr
    ) -> None:
        self.variables, self.axis, self.point = variables, axis, point
        self.remainders: list[_Remainder] = []
        model = self._rewritten(formula)
        self.model = Compiled(model, [*variables, *(r.symbol for r in self.remainders)])

    def enclose(self, point: Sequence[Ball]) -> tuple[Ball, list[Ball]]:
        """Enclose the formula and its gradient."""
        between = list(point)
        between[self.axis] = point[self.axis].union(ball_constant(self.point))
        jets = [remainder.enclose(between) for remainder in self.remainders]
        value, slopes = self.model.enclose([*point, *(jet[0] for jet in jets)])
        gradient, through = slopes[: len(point)], slopes[len(point) :]
        for factor, jet in zip(through, jets, strict=True):
            gradient = [own + factor * slope for own, slope in zip(gradient, jet[1:], strict=True)]
        return value, gradient

    def _rewritten(self, node: sp.Expr) -> sp.Expr:
        x = self.variables[self.axis]
        if value_at(node, x, self.point) is not None:
            return node
        if (whole := self._divided(node)) is not None:
            return whole
        parts = node.args
        if node.is_Add or node.is_Mul:
            own = [p for p in parts if p.free_symbols == {x} and not p.has(*PIECEWISE)]
            if 1 < len(own) < len(parts):
                parts = (node.func(*own), *(part for part in parts if part not in own))
        options = {"evaluate": False} if isinstance(node, sp.Min | sp.Max) else {}
        return node.func(*map(self._rewritten, parts), **options)

    def _divided(self, node: sp.Expr) -> sp.Expr | None:
        if node.has(*PIECEWISE):
            return None
        x = self.variables[self.axis]
        found = quotient(with_jinc(node), x, self.point, TERMS)
        if found is None:
            return None
        sides = []
        for part, known in zip(found.parts, found.series, strict=True):
            self.remainders.append(_Remainder(part, self.variables, self.axis, found.order + TERMS))
            terms = enumerate([*known, self.remainders[-1].symbol])
            sides.append(sp.Add(*(c * (x - self.point) ** n for n, c in terms)))
        return sides[0] / sides[1]
