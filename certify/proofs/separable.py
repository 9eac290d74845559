"""Sums and products whose parts share no variable, and so can be bounded one at a time."""

import sympy as sp
from sympy.utilities.iterables import connected_components


def independent_parts(expression: sp.Expr) -> list[sp.Expr]:
    """Return the terms of a sum, or else the factors, gathered so that no two share a variable."""
    if expression.is_Add:
        pieces, gather = list(expression.args), sp.Add
    else:
        pieces, gather = [], sp.Mul
        for factor in sp.Mul.make_args(expression):
            is_exp = isinstance(factor, sp.exp)
            pieces += map(sp.exp, sp.Add.make_args(factor.exp)) if is_exp else [factor]
    variables = sorted(expression.free_symbols, key=str)
    links = {(a, b) for piece in pieces for a in piece.free_symbols for b in piece.free_symbols}
    groups = [set(group) for group in connected_components((variables, list(links)))]
    parts = [gather(*(piece for piece in pieces if piece.free_symbols & group)) for group in groups]
    if len(parts) < 2:
        return [expression]
    constant = gather(*(piece for piece in pieces if not piece.free_symbols))
    return [gather(constant, parts[0]), *parts[1:]]
