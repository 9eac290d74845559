"""An expression on balls, with its gradient and its second-order Taylor form."""

import operator
from collections.abc import Sequence
from functools import cached_property

import numpy as np
import sympy as sp
from flint import arb

from certify.errors import InputError
from certify.model import taylor
from certify.proofs import quadratic
from certify.proofs.outward import Ball, meet
from certify.symbolic.program import Program


class Compiled:
    """An expression on balls. A result is NaN wherever any step may be undefined."""

    def __init__(self, expression: sp.Expr, variables: Sequence[sp.Symbol]) -> None:
        self.dimension = len(variables)
        program = Program.of([expression], variables)
        if program.is_complex:
            raise InputError("the formula must be real")
        # Where the argument of a sign may be 0, the expression may jump and has no slope.
        self._switches = [node.operands[0] for node in program.nodes if node.operation == "sign"]
        self._is_smooth = not program.has_kinks
        self._program, self._values = program, self._jet(program, 0)

    def _jet(self, program: Program, order: int) -> Program:
        jet = program.derivatives(taylor.multi_indices(self.dimension, order))
        return Program([*self._switches, *jet.results])

    @cached_property
    def _slopes(self) -> Program:
        return self._jet(self._program, 1)

    @cached_property
    def _bends(self) -> Program:
        return self._jet(self._program, 2)

    @cached_property
    def _hessian_entries(self) -> list[list[int]]:
        entries = np.arange(taylor.size(self.dimension, 2))
        return taylor.tensor(entries, self.dimension, 2).tolist()

    def _run(self, program: Program, point: Sequence[Ball]) -> list[Ball]:
        results, count = program.balls(*point), len(self._switches)
        jet = results[count:]
        if not all(switch > 0 or switch < 0 for switch in results[:count]):
            return [jet[0], *[arb.nan()] * (len(jet) - 1)]
        return jet

    def value(self, point: Sequence[Ball]) -> Ball:
        """Enclose the expression."""
        return self._run(self._values, point)[0]

    def enclose(self, point: Sequence[Ball]) -> tuple[Ball, list[Ball]]:
        """Enclose the expression and its gradient."""
        value, *gradient = self._run(self._slopes, point)
        return value, gradient

    def refine(self, point: Sequence[Ball]) -> tuple[Ball, list[Ball]]:
        """Return `enclose`, narrowed by second-order Taylor forms if there are no kinks."""
        if not self._is_smooth:
            return self.enclose(point)
        jet = self._run(self._bends, point)
        value, gradient = jet[0], jet[1 : 1 + self.dimension]
        if not all(entry.is_finite() for entry in jet):
            return value, gradient
        hessian = [[jet[entry] for entry in row] for row in self._hessian_entries]
        middle = [x.mid() for x in point]
        steps = [x - at for x, at in zip(point, middle, strict=True)]
        height, slopes = self.enclose(middle)
        value = meet(value, height + quadratic.term_by_term(slopes, hessian, steps))
        value = meet(value, value.min((height + quadratic.peak(slopes, hessian, steps)).upper()))
        moved = (
            sum(map(operator.mul, row, steps, strict=True), g)
            for row, g in zip(hessian, slopes, strict=True)
        )
        return value, list(map(meet, gradient, moved, strict=True))
