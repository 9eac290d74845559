"""A formula as a graph of sums, products and functions, in which equal parts are one node.

Derivatives are taken on the graph. They share their parts, so their size grows as a power of the
order, where SymPy's expressions grow exponentially.
"""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import Any

import sympy

from certify.errors import InputError
from certify.symbolic.functions import FUNCTIONS, HALF
from certify.symbolic.rewriting import Jinc, Matern

MAX_GRAPH_NODES = 100_000
_RECIPROCALS = {"cosh": "sech", "sech": "cosh"}


@dataclass(frozen=True, eq=False, repr=False)
class Node:
    """One step: "input", "constant", "add", "multiply", "max", or a name in `FUNCTIONS`."""

    graph: Graph
    number: int
    operation: str
    parameter: Any
    operands: tuple[Node, ...]

    @property
    def constant(self) -> sympy.Expr | None:
        """The node's exact value, if it is a constant."""
        return self.parameter if self.operation == "constant" else None

    def __add__(self, other: Any) -> Node:
        a, b = self._ordered(other)
        if b.constant is not None:
            return self.graph.constant(a.parameter + b.parameter)
        if a.constant is sympy.S.Zero:
            return b
        return a * 2 if a is b else self.graph.node("add", None, a, b)

    def __mul__(self, other: Any) -> Node:
        a, b = self._ordered(other)
        if b.constant is not None:
            return self.graph.constant(a.parameter * b.parameter)
        if a.constant is sympy.S.Zero or a.constant is sympy.S.One:
            return b if a.constant else a
        # Constant factors move outwards and merge, so that more products are shared.
        if b._is_multiple():
            return (a * b.operands[0]) * b.operands[1] if a.constant else b._times(a)
        return a._times(b) if a._is_multiple() else self.graph.node("multiply", None, a, b)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, divisor: int) -> Node:
        return self * sympy.Rational(1, divisor)

    def _is_multiple(self) -> bool:
        return self.operation == "multiply" and self.operands[0].constant is not None

    def _times(self, other: Node) -> Node:
        return self.operands[0] * (self.operands[1] * other)

    def _ordered(self, other: Any) -> list[Node]:
        """Return the operands of a commutative step in a fixed order, constants first."""
        other = other if isinstance(other, Node) else self.graph.constant(sympy.S.One * other)
        return sorted((self, other), key=lambda node: (node.constant is None, node.number))


class Graph:
    """The nodes made from some expressions in `variables`, operands before their results."""

    def __init__(self, variables: Sequence[sympy.Symbol]) -> None:
        self._nodes: dict[tuple[Any, ...], Node] = {}
        self._read: dict[sympy.Expr, Node] = {}
        self._slopes: dict[tuple[Node, int], Node] = {}
        self.inputs = {v.name: self.node("input", axis) for axis, v in enumerate(variables)}

    def node(self, operation: str, parameter: Any, *operands: Node) -> Node:
        """Return the one node for this step."""
        key = (operation, parameter, operands)
        if key not in self._nodes:
            if len(self._nodes) >= MAX_GRAPH_NODES:
                raise InputError(
                    f"the formula and its derivatives take more than {MAX_GRAPH_NODES:,} steps"
                )
            self._nodes[key] = Node(self, len(self._nodes), *key)
        return self._nodes[key]

    def constant(self, value: sympy.Expr) -> Node:
        """Return the node of an exact constant."""
        return self.node("constant", value)

    def apply(self, name: str, u: Any = None, p: Any = None) -> Node:
        """Return the node of f(u; p). This is the `F` that `Function.slope` takes."""
        if name == "pi":
            return self.constant(sympy.pi)
        if name in ("power", "root") and p in (0, 1):
            return u if p else self.constant(sympy.S.One)
        return self.node(name, p, u)

    def read(self, expression: sympy.Expr) -> Node:
        """Return the node of a SymPy expression. Symbols are matched by name."""
        if expression not in self._read:
            number = not expression.free_symbols
            self._read[expression] = self.constant(expression) if number else self._open(expression)
        return self._read[expression]

    def _open(self, e: sympy.Expr) -> Node:
        name = type(e).__name__.lower()
        if e.is_Symbol and e.name in self.inputs:
            return self.inputs[e.name]
        if e.is_Add:
            return self._sum(e.args)
        if e.is_Mul:
            return reduce(operator.mul, map(self.read, e.args))
        if e.is_Pow:
            return self._power(*e.args)
        if name in ("min", "max"):
            sign = 1 if name == "max" else -1
            operands = (self.read(argument) * sign for argument in e.args)
            return reduce(lambda a, b: self.node("max", None, a, b), operands) * sign
        if name in ("cot", "coth"):
            return self.apply("power", self.apply("tan" + name[3:], self.read(e.args[0])), -1)
        if name == "sinc":
            u = e.args[0]
            if u.is_real:
                return self.apply("jinc", self.apply("power", self.read(u), 2), HALF)
            return self.read(sympy.sin(u) / u)
        if name not in FUNCTIONS or not e.is_Function:
            raise InputError(f"cannot evaluate {str(e)[:60]}")
        order: Any = None
        if isinstance(e, Jinc | Matern) or name.startswith("bessel"):
            order = Fraction(e.args[0].p, e.args[0].q)
        if name in ("besselk", "matern"):
            order = (order if name == "matern" else Fraction(0), abs(order))
        return self.apply(name, self.read(e.args[-1]), order)

    def _sum(self, terms: Sequence[sympy.Expr]) -> Node:
        """SymPy multiplies 100·(t − x) out, which would round before it cancels. Undo that."""
        groups: dict[sympy.Expr, list[Node]] = {}
        for term in terms:
            size = abs(term.as_coeff_Mul()[0])
            groups.setdefault(size, []).append(self.read(term / size))
        sums = (reduce(operator.add, group) * size for size, group in groups.items())
        return reduce(operator.add, sums)

    def _power(self, base: sympy.Expr, exponent: sympy.Expr) -> Node:
        if not exponent.is_Rational:
            return self.apply("exp", self.read(exponent) * self.read(sympy.log(base)))
        p = Fraction(exponent.p, exponent.q)
        if p < 0 and (name := type(base).__name__) in _RECIPROCALS:  # cosh would overflow
            return self.apply("power", self.apply(_RECIPROCALS[name], self.read(base.args[0])), -p)
        clipped = p.denominator > 1 and base.is_nonnegative
        return self.apply("root" if clipped else "power", self.read(base), p)

    def derivative(self, result: Node, axis: int) -> Node:
        """Return ∂/∂(variable `axis`) of a node, away from the kinks of abs, sign, min and max."""
        for node in ancestors([result]):
            if (node, axis) not in self._slopes:
                self._slopes[node, axis] = self._chain_rule(node, axis)
        return self._slopes[result, axis]

    def _chain_rule(self, node: Node, axis: int) -> Node:
        slopes = [self._slopes[operand, axis] for operand in node.operands]
        if all(slope.constant is sympy.S.Zero for slope in slopes):
            moves = node.operation == "input" and node.parameter == axis
            return self.constant(sympy.Integer(moves))
        if len(slopes) == 1:
            rule = FUNCTIONS[node.operation].slope
            return rule(self.apply, node.operands[0], node.parameter) * slopes[0]
        (a, b), (da, db) = node.operands, slopes
        if node.operation == "max":
            side = self.apply("sign", a + b * -1)
            return ((side + 1) * da + (side * -1 + 1) * db) / 2
        return da + db if node.operation == "add" else da * b + a * db


def ancestors(results: Sequence[Node]) -> list[Node]:
    """Return the nodes that `results` depend on, and themselves, in an order of evaluation."""
    found, waiting = set(results), list(results)
    while waiting:
        for operand in waiting.pop().operands:
            if operand not in found:
                found.add(operand)
                waiting.append(operand)
    return sorted(found, key=lambda node: node.number)
