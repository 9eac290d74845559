"""Exact Taylor coefficients of a quotient, with the zero that its two sides share divided out.

Ball arithmetic (`series.py`) cannot show that a coefficient is 0. SymPy can, and by composing
series it avoids whole derivatives, which swell exponentially.
"""

from functools import cache, reduce
from typing import NamedTuple

import sympy

from certify.errors import InputError
from certify.symbolic import guarded

type Series = list[sympy.Expr]

MAX_ZEROS = 16
MAX_SUMMANDS = 40  # of one coefficient
_U = sympy.Dummy("u", real=True)


class Quotient(NamedTuple):
    """N/D, where both vanish to this `order` at a point, and their coefficients from there on."""

    parts: tuple[sympy.Expr, sympy.Expr]
    order: int
    series: tuple[Series, Series]


def quotient(f: sympy.Expr, x: sympy.Symbol, point: sympy.Expr, terms: int) -> Quotient | None:
    """Write f as N/D around x = point. None if it has a pole there, or no series was found."""
    top, bottom = sympy.together(f).as_numer_denom()
    constant, bottom = bottom.as_independent(x, as_Add=False)
    top /= constant
    try:
        orders = (n for n in range(MAX_ZEROS + 1) if coefficients(bottom, x, point, n + 1)[n] != 0)
        if (order := next(orders, None)) is None:
            return None
        above, below = (coefficients(part, x, point, order + terms) for part in (top, bottom))
    except InputError:
        return None
    if any(c != 0 for c in above[:order]):
        return None
    return Quotient((top, bottom), order, (above[order:], below[order:]))


def coefficients(f: sympy.Expr, x: sympy.Symbol, point: sympy.Expr, length: int) -> Series:
    """Return f⁽ʲ⁾(point)/j! for j < length. One that is infinite or too long is an InputError."""
    zeros = [sympy.S.Zero] * length

    @cache
    def series(node: sympy.Expr) -> Series:
        if node == x:
            return [point, sympy.S.One, *zeros][:length]
        if node.is_Add:
            return [sympy.Add(*column) for column in zip(*map(series, node.args), strict=True)]
        if node.is_Mul:
            return reduce(_product, map(series, node.args))
        moving = [part for part in node.args if part.has(x)]
        if not moving:
            return [node, *zeros[1:]]
        inner = moving[0] if len(moving) == 1 else x
        centre, *rest = series(inner)
        outer, step = node.xreplace({inner: _U}), [sympy.S.Zero, *rest]
        total, power = zeros, [sympy.S.One, *zeros[1:]]
        for j in range(length):
            if any(c != 0 for c in power):
                weight = guarded.checked(_at(_term(outer, j), centre))
                total = [a + b for a, b in zip(total, _product([weight], power), strict=True)]
                power = _product(power, step)
        return total

    return series(f)


@cache
def _term(f: sympy.Expr, j: int) -> sympy.Expr:
    """Return f⁽ʲ⁾(u)/j!, with like terms gathered."""
    return _gathered([_term(f, j - 1).diff(_U) / j]) if j else f


def _at(f: sympy.Expr, value: sympy.Expr) -> sympy.Expr:
    """Return f(u = value), with each power sized up first."""
    if not f.has(_U) or f == _U:
        return value if f == _U else f
    parts = [_at(part, value) for part in f.args]
    return guarded.power(*parts) if f.is_Pow else f.func(*parts)


def _product(a: Series, b: Series) -> Series:
    return [_gathered([p * q for p, q in zip(a, b[j::-1], strict=False)]) for j in range(len(b))]


def _gathered(products: list[sympy.Expr]) -> sympy.Expr:
    """Return a sum with its brackets multiplied out, so that what cancels is seen to."""
    total = sympy.Add(*(sympy.expand_mul(p, deep=False) if p.args else p for p in products))
    if len(sympy.Add.make_args(total)) > MAX_SUMMANDS:
        raise InputError("a Taylor coefficient is too long")
    return total
