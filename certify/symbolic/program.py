"""One compiler from SymPy expressions to float64 and to ball arithmetic. Nothing is `exec`ed.

    program = Program.of([expression], [x, y])      # symbols are matched by name
    program.balls(arb(0, 0.1), arb(2))              # [an enclosure], at FLINT's current precision
    program.floats(xs, ys)                          # [an array], broadcast
    program.derivatives([(0, 0), (1, 0), (0, 1)])   # the program of the value and its gradient

A ball is NaN where the expression may be undefined on it, which includes a removable singularity.
`rewriting.regularized` removes the common ones beforehand; `series.across_singularity` encloses
the rest. Derivatives treat abs, sign, min and max piecewise: across a kink they enclose both
sides, so a mean-value bound may use the first derivative of a continuous expression, but not the
second.
"""

import operator
import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache, partial, reduce
from typing import Any

import numpy as np
import sympy
from flint import acb, arb, fmpq

from certify.arithmetic import balls
from certify.errors import InputError
from certify.inputs import Array
from certify.symbolic.functions import FUNCTIONS
from certify.symbolic.graph import Graph, Node, ancestors

KINKS = "abs", "sign", "max"
_BINARY = {"add": operator.add, "multiply": operator.mul}
_GRAPH_LOCK = threading.Lock()  # programs are cached, and so shared between threads


def _ball_max(a: Any, b: Any) -> Any:
    return a if a > b else b if b > a else a.max(b) if a.is_finite() and b.is_finite() else a + b


class Program:
    """A list of steps that computes some expressions, each shared part once."""

    def __init__(self, results: Sequence[Node]) -> None:
        self.results = list(results)
        self.graph = self.results[0].graph
        self.nodes = ancestors([*self.graph.inputs.values(), *self.results])
        self._place = {node: place for place, node in enumerate(self.nodes)}
        self._ball_runner: tuple[int, Any] = (0, None)

    @classmethod
    def of(cls, expressions: Iterable[sympy.Expr], variables: Sequence[sympy.Symbol]) -> Program:
        """Compile `expressions`, as `parser.parse` gives them, as functions of `variables`."""
        graph = Graph(variables)
        return cls([graph.read(expression) for expression in expressions])

    def derivatives(self, orders: Iterable[Sequence[int]]) -> Program:
        """Return the program of ∂^α of the first expression, for each multi-index α in `orders`."""
        with _GRAPH_LOCK:
            results = []
            for alpha in orders:
                axes = [axis for axis, count in enumerate(alpha) for _ in range(count)]
                results.append(reduce(self.graph.derivative, axes, self.results[0]))
        return Program(results)

    def floats(self, *arguments: Any) -> list[Array]:
        """Return the expressions at broadcast arrays. One that is constant comes as a scalar."""
        with np.errstate(all="ignore"):
            return self._float_runner(*map(np.asarray, arguments))

    def balls(self, *arguments: Any) -> list[Any]:
        """Return enclosures of the expressions, for one `arb` (or `acb`) a variable."""
        bits, run = self._ball_runner
        if bits != balls.bits():
            run = self.runner(ball_constant, {**_BINARY, "max": _ball_max}, _ball_step)
            self._ball_runner = balls.bits(), run
        return run(*arguments)

    @cached_property
    def is_complex(self) -> bool:
        """Whether any constant is complex."""
        constants = (node.constant for node in self.nodes if node.constant is not None)
        return any(np.iscomplexobj(float_constant(value)) for value in constants)

    @cached_property
    def has_kinks(self) -> bool:
        """Whether any step is abs, sign, min or max."""
        return any(node.operation in KINKS for node in self.nodes)

    @cached_property
    def divisors(self) -> list[Program]:
        """The parts that the expressions divide by."""
        powers = (node for node in self.nodes if node.operation in ("power", "root"))
        bases = dict.fromkeys(node.operands[0] for node in powers if node.parameter < 0)
        return [Program([base]) for base in bases]

    @cached_property
    def _float_runner(self) -> Callable[..., list[Any]]:
        return self.runner(float_constant, {**_BINARY, "max": np.maximum}, _float_step)

    def runner(
        self,
        constant: Callable[[sympy.Expr], Any],
        binary: dict[str, Any],
        function: Callable[[str, Any], Callable[[Any], Any]],
    ) -> Callable[..., list[Any]]:
        """Return this program as a Python function, in any arithmetic.

        Args:
            constant: Lifts an exact constant.
            binary: The operations "add", "multiply" and "max".
            function: Gives the operation for a name in `FUNCTIONS` and its parameter.
        """
        start = [None if n.constant is None else constant(n.constant) for n in self.nodes]
        steps: list[tuple[int, Any, int, int | None]] = []
        for place, node in enumerate(self.nodes):
            if node.operands:
                first, *second = (self._place[operand] for operand in node.operands)
                step = binary.get(node.operation) or function(node.operation, node.parameter)
                steps.append((place, step, first, second[0] if second else None))
        results, count = [self._place[node] for node in self.results], len(self.graph.inputs)

        def run(*arguments: Any) -> list[Any]:
            values = [*arguments, *start[count:]]
            for place, step, a, b in steps:
                values[place] = step(values[a]) if b is None else step(values[a], values[b])
            return [values[place] for place in results]

        return run


def _float_step(name: str, p: Any) -> Callable[[Any], Any]:
    return lambda u: FUNCTIONS[name].floats(u, p)


def _ball_step(name: str, p: Any) -> Callable[[Any], Any]:
    ball = FUNCTIONS[name].ball
    return lambda u: ball(u, p)


@lru_cache(maxsize=4096)
def float_constant(value: sympy.Expr) -> Any:
    """Return the float64 or complex128 nearest an exact constant."""
    with balls.precision(256):
        ball = ball_constant(value)
    return np.complex128(complex(ball)) if isinstance(ball, acb) else np.float64(float(ball))


def ball_constant(value: sympy.Expr) -> Any:
    """Return an enclosure of an exact constant, at FLINT's current precision."""
    if value.is_Rational:
        return arb(fmpq(value.p, value.q))
    if value in (sympy.pi, sympy.E, sympy.I):
        return {sympy.pi: arb.pi, sympy.E: arb.const_e, sympy.I: partial(acb, 0, 1)}[value]()
    if not value.args:
        raise InputError(f"cannot evaluate {value}")
    if value.is_Add or value.is_Mul:
        return reduce(
            _BINARY["add" if value.is_Add else "multiply"], map(ball_constant, value.args)
        )
    if value.is_Pow:
        base, exponent = map(ball_constant, value.args)
        if value.exp.is_Integer:
            return base ** int(value.exp)
        return (acb(base) if base.real < 0 else base) ** exponent
    if isinstance(value, sympy.gamma):
        return ball_constant(value.args[0]).gamma()
    # Any other function is compiled with its last argument left open.
    u = sympy.Symbol("u")
    options = {"evaluate": False} if isinstance(value, sympy.Min | sympy.Max) else {}
    arguments = [sympy.Symbol(f"u{k}") for k in range(len(value.args))] if options else [u]
    fixed = value.args[: len(value.args) - len(arguments)]
    program = Program.of([value.func(*fixed, *arguments, **options)], arguments)
    return program.balls(*map(ball_constant, value.args[len(fixed) :]))[0]
