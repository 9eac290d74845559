"""`supremum`: proved bounds on the largest value of a formula."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Rational, Real
from typing import Any

import sympy as sp

from certify import inputs
from certify.arithmetic import balls
from certify.errors import InputError
from certify.proofs.enclosure import Enclosure
from certify.proofs.formula import Formula
from certify.proofs.outward import BITS, Box, Side, round_down, round_up
from certify.proofs.search import BUDGET
from certify.symbolic.parser import exact, name_of, parse, symbol
from certify.symbolic.program import ball_constant

MAX_VARIABLES = 4
MAX_BUDGET = 2_000_000  # boxes wait in memory, at about 600 bytes each
# The default budget shrinks in proportion for a formula with more operations than this.
SHORT_FORMULA = 20


def supremum(
    formula: str | sp.Expr,
    box: Mapping[str, Sequence[Any]],
    *,
    tol: float = 1e-9,
    budget: int | None = None,
    parameters: Mapping[str, Any] | None = None,
) -> Enclosure:
    """Prove lower ≤ sup f ≤ upper over a box, by branch and bound in ball arithmetic.

    Where f may have a pole, or may be undefined on more than isolated points, `upper` is ∞. A
    result that is wider than `tol` still holds, and has `converged=False` and a `reason`.

    Args:
        formula: A real f, as text or as a SymPy expression. Decimals are exact.
        box: The (low, high) of each of one to four variables. An end is a number, ±`math.inf`
            or a constant formula such as "pi/2". A float is the decimal that it prints as.
        tol: The absolute width to reach.
        budget: The most boxes to examine: by default 150,000, and fewer for a long formula.
        parameters: Values for the formula's other names.
    """
    if not isinstance(box, Mapping) or not 1 <= len(box) <= MAX_VARIABLES:
        raise InputError(
            f'box must give the range of 1 to {MAX_VARIABLES} variables, as in {{"x": (0, 1)}}'
        )
    names = list(map(name_of, box))
    expression = parse(formula, names, parameters)
    outer, inner = zip(*map(_sides, box.values(), names, strict=True), strict=True)
    if budget is None:
        operations = sum(1 for node in sp.preorder_traversal(expression) if node.args)
        budget = BUDGET * SHORT_FORMULA // max(SHORT_FORMULA, operations)
    return enclose_formula(
        expression,
        dict(zip(names, outer, strict=True)),
        inner=inner,
        tol=inputs.positive(tol, "tol"),
        budget=inputs.whole(budget, "budget", least=1, most=MAX_BUDGET),
        text=" ".join(str(formula).split()),
    )


def enclose_formula(
    expression: sp.Expr,
    box: Mapping[str, Side],
    *,
    tol: float,
    budget: int,
    text: str = "f",
    inner: Box | None = None,
) -> Enclosure:
    """Return `supremum` for an expression that is already parsed, on a box already checked."""
    function = Formula(expression, [symbol(name) for name in box], tuple(box.values()))
    search = partial(function.maximize, budget=budget, inner=inner)
    return Enclosure.of(search(tol=tol), text, box, _function=function.at, _search=search)


def _sides(ends: Any, name: str) -> tuple[Side, Side]:
    """Return the ranges of floats just outside and just inside the one that is given."""
    try:
        low, high = [ends] if isinstance(ends, str) else ends
    except TypeError, ValueError:
        raise InputError(f"the range of {name} must be two numbers, (low, high)") from None
    (below, low), (high, above) = (_end(e, f"an end of the range of {name}") for e in (low, high))
    if below > above or low == math.inf or high == -math.inf:
        raise InputError(f"the range of {name} is empty: it runs from {low:g} to {high:g}")
    if low > high:
        raise InputError(f"the range of {name} holds no float: give {name} in parameters instead")
    return (below, above), (low, high)


def _end(end: Any, name: str) -> Side:
    """Return floats at or below, and at or above, an end such as 1/3 or π."""
    if isinstance(end, Real | sp.Expr) and abs(end) == math.inf:
        return float(end), float(end)
    value = exact(end, name) if isinstance(end, str | Rational | sp.Expr) else None
    number = inputs.real(end if value is None else value, name)
    if value is None or value == exact(number, name):
        return number, number
    with balls.precision(BITS):
        enclosed = ball_constant(value)
        return round_down(enclosed), round_up(enclosed)
