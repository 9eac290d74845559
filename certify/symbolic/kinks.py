"""How smooth a formula is where abs, sign, min or max switch from one piece to another."""

from typing import Any

import numpy as np
from flint import arb

from certify.arithmetic import balls
from certify.symbolic import series
from certify.symbolic.program import KINKS, Program

# Kinks are sought among these multiples of the width.
_SCAN = np.union1d(np.geomspace(1e-6, 1e6, 2000), np.linspace(0.01, 40, 4000))
_MOST_KINKS = 8  # for each switch: a periodic formula repeats its own
_BITS = 4096
_BISECTIONS = 200
_JUMP = 2.0**-100  # far above what a continuous derivative changes across the last bracket


def smoothness_at_kinks(program: Program, width: float, most: float, order: int) -> float:
    """Return how many derivatives, up to `most`, stay continuous at the kinks found in x > 0.

    Jumps are sought up to derivative `order`.
    """
    for node in program.nodes:
        if node.operation not in KINKS:
            continue
        first, last = node.operands[0], node.operands[-1]
        switch = Program([first + last * -1 if node.operation == "max" else first])
        x = _SCAN * width
        values = switch.floats(x)[0] + 0 * x
        clear = abs(values) > 0
        x, above = x[clear], values[clear] > 0
        for k in np.flatnonzero(above[1:] != above[:-1])[:_MOST_KINKS]:
            with balls.precision(_BITS):
                ends = _bracket(switch, arb(x[max(k - 1, 0)]), arb(x[k]), arb(x[k + 1]), above[k])
                most = min(most, _agreement(program, ends, width, order))
    return most


def _bracket(switch: Program, before: Any, low: Any, high: Any, starts_above: bool) -> list[Any]:
    """Return two points that closely enclose a change of sign."""
    low, high = (before + low) / 2, high + (high - low) / 3  # floats may misplace the change
    with balls.precision(2 * _BISECTIONS):
        for _ in range(_BISECTIONS):
            middle = ((low + high) / 2).mid()
            is_before = (switch.balls(middle)[0] > 0) == starts_above
            low, high = (middle, high) if is_before else (low, middle)
    return [(2 * low - high).mid(), (2 * high - low).mid()]


def _agreement(program: Program, ends: list[Any], width: float, order: int) -> float:
    (peak,) = series.taylor(program, arb(0), 1, one_sided=True)[0]
    left, right = (series.taylor(program, end, order + 1)[0] for end in ends)
    for j in range(order + 1):
        if j >= min(len(left), len(right)):
            return j - 1
        if not abs(left[j] - right[j]) * arb(width) ** j < _JUMP * abs(peak):
            return j - 1
    return order
