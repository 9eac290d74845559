"""A sampled operator given by the formula of its atom."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model import taylor
from certify.model.operator import MAX_SAMPLES, Operator

if TYPE_CHECKING:
    from sympy import Expr

    from certify.symbolic.jets import Jets

MAX_VARIABLES = 3
MAX_SAMPLE_COORDINATES = 9
# Periods are tried at these shares of a period, which are not round numbers, on some samples.
_PROBES = np.array([0.0731, 0.3319, 0.6173, 0.8867])
_PROBED_SAMPLES = 256
_PERIOD_SLACK = 1e-6  # the rounding of x + period is magnified by the highest frequency


class Atoms(Operator):
    """Atoms φ(x) = (formula at t = each sample), real or complex.

    Args:
        formula: The atom, as text or a SymPy expression in `t` and the variables.
        samples: A vector of values of `t`, or an (m, k) array whose columns are `t1` … `tk`.
        variables: The names of a position's 1 to 3 coordinates.
        parameters: Values for the formula's other names.
        period: The period of the atoms in x; with several variables, one or None for each.
        extent: The range (low, high) of positions that the samples cover; with several variables,
            one or None for each. Verbs that are given no grid use it.
    """

    def __init__(
        self,
        formula: "str | Expr",
        samples: ArrayLike,
        variables: Sequence[str] = ("x",),
        *,
        parameters: Mapping[str, Any] | None = None,
        period: Any = None,
        extent: Any = None,
    ) -> None:
        from certify.symbolic.parser import parse

        self.samples = _samples(samples)
        self.variables = _variables(variables)
        self.dimension, self.shape = len(self.variables), self.samples.shape[:1]
        self._columns = self.samples.reshape(len(self.samples), -1)
        self._sample_names = tuple(f"t{k + 1}" for k in range(self._columns.shape[1]))
        if self.samples.ndim == 1:
            self._sample_names = ("t",)
        self.expression = parse(formula, self.variables + self._sample_names, parameters)
        self.formula, self.parameters = formula, dict(parameters or {})
        used = {symbol.name for symbol in self.expression.free_symbols}
        if unused := [name for name in self.variables if name not in used]:
            raise InputError(f"the atom does not depend on {', '.join(unused)}")
        self.is_complex = self._compiled.program.is_complex
        self._periods = tuple(
            None if item is None else _period(item, parameters)
            for item in self._by_axis(period, "period", "a number")
        )
        self._extent = tuple(map(_range, self._by_axis(extent, "extent", "(low, high)")))
        self._check_periods()

    @property
    def periods(self) -> tuple[float | None, ...]:
        return self._periods

    @property
    def extent(self) -> tuple[tuple[float, float] | None, ...]:
        return tuple(own or whole for own, whole in zip(self._extent, super().extent, strict=True))

    def jets(self, x: Array, order: int = 0) -> Array:
        evaluate = self._compiled.balls if arithmetic.is_ball(x) else self._compiled.floats
        orders = taylor.multi_indices(self.dimension, order)
        values = evaluate(x.reshape(-1, self.dimension), self._columns, orders)
        return values.reshape(*x.shape[:-1], *values.shape[1:])

    @property
    def _compiled(self) -> "Jets":
        from certify.symbolic.jets import compiled

        return compiled(self.expression, self.variables, self._sample_names)

    def _by_axis(self, value: Any, name: str, item: str) -> list[Any]:
        """Return one `item` or None for each variable."""
        if value is None:
            return [None] * self.dimension
        listed = isinstance(value, list | tuple) or inputs.as_array(value, name).ndim > 0
        if self.dimension == 1 and not (listed and len(value) == 1):
            return [value]
        if not listed or len(value) != self.dimension:
            raise InputError(f"{name} needs {item} or None for each of {self.dimension} variables")
        return list(value)

    def _check_periods(self) -> None:
        ranges = np.array([span or (0.0, 1.0) for span in self.extent])
        x = ranges[:, 0] + _PROBES[:, None] * (ranges[:, 1] - ranges[:, 0])
        t = self._columns[:: 1 + len(self._columns) // _PROBED_SAMPLES]
        value = taylor.multi_indices(self.dimension, 0)
        for step, name, period in zip(
            np.eye(self.dimension), self.variables, self.periods, strict=True
        ):
            if period is not None:
                here, there = (self._compiled.floats(at, t, value) for at in (x, x + period * step))
                if abs(here - there).max() > _PERIOD_SLACK * abs(here).max():
                    raise InputError(f"the atom does not have period {period:.10g} in {name}")

    def __repr__(self) -> str:
        variables = "" if self.variables == ("x",) else f", variables={self.variables}"
        parameters = f", parameters={self.parameters}" if self.parameters else ""
        return f"Atoms({str(self.formula)!r}, {len(self.samples)} samples{variables}{parameters})"


def _samples(values: object) -> Array:
    samples = inputs.reals(values, "samples")
    columns = samples.shape[1] if samples.ndim == 2 else 1
    if samples.ndim not in (1, 2) or columns > MAX_SAMPLE_COORDINATES:
        raise InputError(
            f"samples must be a vector, or one row a sample with at most {MAX_SAMPLE_COORDINATES} "
            f"columns, not shape {samples.shape}"
        )
    if not 1 <= samples.size <= MAX_SAMPLES:
        raise InputError(f"samples must hold 1 to {MAX_SAMPLES:,} numbers, not {samples.size:,}")
    return inputs.frozen(samples)


def _variables(variables: Any) -> tuple[Any, ...]:
    given = variables if isinstance(variables, list | tuple) else [variables]
    if not 1 <= len(given) <= MAX_VARIABLES:
        raise InputError(f"an atom has 1 to {MAX_VARIABLES} variables, not {len(given)}")
    return tuple(getattr(variable, "name", variable) for variable in given)  # or SymPy symbols


def _period(value: Any, parameters: Mapping[str, Any] | None) -> float:
    from certify.symbolic.parser import parse

    return inputs.positive(
        parse(value, (), parameters) if isinstance(value, str) else value, "period"
    )


def _range(value: Any) -> tuple[float, float] | None:
    if value is None:
        return None
    ends = inputs.reals(value, "extent")
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise InputError(
            f"an extent must be a pair (low, high) with low < high, not {inputs.shown(value)}"
        )
    return float(ends[0]), float(ends[1])
