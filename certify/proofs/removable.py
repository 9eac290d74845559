"""Removable singularities, such as that of sin(x)/x at 0, divided out by Taylor's theorem.

If N and D both vanish to order m at a, then with t = x − a and M = m + TERMS,

    N(x)/tᵐ = (a polynomial in t) + t^TERMS·R(x),

and likewise for D. R(x) is a mean of N⁽ᴹ⁾/M! between a and x, and R′(x) one of N⁽ᴹ⁺¹⁾/(M + 1)!.
"""

import math
from collections.abc import Iterable
from typing import NamedTuple

import sympy as sp

from certify.errors import InputError
from certify.symbolic.parser import parse

TERMS = 3
MAX_VANISHING = 6
# Derivatives swell: past this many operations, or this many points, the attempt is given up.
MAX_OPERATIONS, MAX_POINTS = 600, 8
NOT_SMOOTH = sp.Abs, sp.Min, sp.Max, sp.sign


class Patch(NamedTuple):
    """A formula with no singularity at `variable` = `point`, in the variables and `remainders`.

    Attributes:
        means: For each remainder R, the two formulas whose means are R and R′.
    """

    variable: sp.Symbol
    point: sp.Expr
    model: sp.Expr
    remainders: list[sp.Symbol]
    means: list[sp.Expr]


def value_at(formula: sp.Expr, variable: sp.Symbol, point: sp.Expr) -> sp.Expr | None:
    """Return the exact value of a formula in one variable, or None if it has none."""
    try:
        return parse(formula, (), {variable.name: point})
    except InputError:
        return None


def roots(formula: sp.Expr, variable: sp.Symbol, guesses: Iterable[sp.Expr]) -> list[sp.Expr]:
    """Return points at which a denominator in this variable alone is exactly 0."""
    powers = formula.atoms(sp.Pow)
    bases = {p.base for p in powers if p.exp.is_negative and p.base.free_symbols == {variable}}
    found: set[sp.Expr] = set()
    for base in bases:
        slope = base.diff(variable) if base.is_polynomial(variable) else sp.S.Zero
        linear = (
            [-base.xreplace({variable: sp.S.Zero}) / slope] if slope.is_Rational and slope else []
        )
        found |= {a for a in (*guesses, *linear) if value_at(base, variable, a) == 0}
    return sorted(found, key=sp.default_sort_key)[:MAX_POINTS]


def patch(formula: sp.Expr, variable: sp.Symbol, point: sp.Expr) -> Patch | None:
    """Rewrite each quotient in this variable alone that is 0/0 at the point; None if none is."""
    remainders: list[sp.Symbol] = []
    means: list[sp.Expr] = []

    def divided(jet: list[sp.Expr], order: int) -> sp.Expr:
        t, top = variable - point, order + TERMS
        remainders.append(sp.Symbol(f"remainder {len(remainders)}", real=True))
        means.extend(jet[n] / math.factorial(n) for n in (top, top + 1))
        known = [jet[n].xreplace({variable: point}) / math.factorial(n) for n in range(order, top)]
        return sp.Add(*(c * t**n for n, c in enumerate([*known, remainders[-1]])))

    def rewrite(node: sp.Expr) -> sp.Expr:
        if variable not in node.free_symbols or node.is_Symbol:
            return node
        if node.free_symbols == {variable}:
            if value_at(node, variable, point) is not None:
                return node
            if found := _vanishing(node, variable, point):
                return divided(found[0], found[2]) / divided(found[1], found[2])
        elif node.is_Add or node.is_Mul:
            own = [part for part in node.args if part.free_symbols == {variable}]
            rest = [part for part in node.args if part not in own]
            return node.func(rewrite(node.func(*own)), *map(rewrite, rest))
        options = {"evaluate": False} if isinstance(node, sp.Min | sp.Max) else {}
        return node.func(*map(rewrite, node.args), **options)

    model = rewrite(formula)
    return Patch(variable, point, model, remainders, means) if remainders else None


def _vanishing(
    quotient: sp.Expr, variable: sp.Symbol, point: sp.Expr
) -> tuple[list[sp.Expr], list[sp.Expr], int] | None:
    """Return the derivatives of N and of D, and the order m to which both vanish."""
    if quotient.has(*NOT_SMOOTH):
        return None
    top, bottom = ([part] for part in quotient.as_numer_denom())
    order = None
    while order is None or len(top) < order + TERMS + 2:
        if sp.count_ops(top[-1]) + sp.count_ops(bottom[-1]) > MAX_OPERATIONS:
            return None
        above, below = (value_at(jet[-1], variable, point) for jet in (top, bottom))
        if above is None or below is None:
            return None
        if order is None and below != 0:
            order = len(top) - 1
        elif order is None and (above != 0 or len(top) > MAX_VANISHING):
            return None
        for jet in top, bottom:
            jet.append(jet[-1].diff(variable))
    return (top, bottom, order) if order else None
