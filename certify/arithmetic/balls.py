"""The ball-arithmetic half of `certify.arithmetic`, on NumPy arrays of FLINT balls."""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from flint import acb, acb_mat, arb, arb_mat, ctx

from certify.inputs import Array

# FLINT's precision is one global, so threads take turns.
_PRECISION_LOCK = threading.RLock()


@contextmanager
def precision(bits: int) -> Iterator[None]:
    """Set FLINT's working precision for the block."""
    with _PRECISION_LOCK, ctx.workprec(bits):
        yield


def bits() -> int:
    """Return the working precision."""
    return int(ctx.prec)


def pi() -> Any:
    """Return an enclosure of π."""
    return arb.pi()


def elementwise(function: Callable[[Any], Any]) -> Callable[[Any], Array]:
    """Lift a function of one ball to arrays of balls."""
    universal = np.frompyfunc(function, 1, 1)

    def lifted(x: Any) -> Array:
        with np.errstate(all="ignore"):  # FLINT leaves the processor's flags set
            return np.asarray(universal(x), dtype=object)

    return lifted


def _decimal(value: Any) -> Any:
    if isinstance(value, arb | acb):
        return value
    if isinstance(value, complex):
        return acb(_decimal(value.real), _decimal(value.imag))
    return arb(int(value)) if isinstance(value, int) else arb(repr(float(value)))


def _ball(value: Any) -> Any:
    """Arrays of balls may hold exact Python numbers too, such as the zeros of `np.zeros`."""
    return value if type(value) is arb or type(value) is acb else arb(value)


from_decimal = elementwise(_decimal)
real = elementwise(lambda x: _ball(x).real)
imag = elementwise(lambda x: _ball(x).imag)
conj = elementwise(lambda x: x.conjugate() if isinstance(x, acb) else x)
midpoint = elementwise(lambda x: _ball(x).mid())
_radius = elementwise(lambda x: float(_ball(x).rad()) if _ball(x).is_finite() else math.inf)


@elementwise
def clipped_sqrt(x: Any) -> Any:
    """Return the root of a quantity known to be ≥ 0, whose ball may still reach below 0."""
    x = _ball(x)
    return x.sqrt() if x > 0 or not x.is_finite() else arb(0).union(x.abs_upper().sqrt())


def radius(x: Array) -> Array:
    """Return the radii as floats, rounded up."""
    return np.nextafter(_radius(x).astype(float), np.inf)


def is_complex(x: Array) -> bool:
    """Say whether any entry is a complex ball."""
    return acb in map(type, np.asarray(x).flat)


def solve(matrix: Array, right: Array, enclose: bool = True) -> Array:
    """Enclose the solutions of a stack of systems; NaN where one may be singular."""
    kind = acb_mat if is_complex(matrix) or is_complex(right) else arb_mat
    algorithm = None if enclose else "approx"
    stack = np.broadcast_shapes(matrix.shape[:-2], right.shape[:-2])
    matrix = np.broadcast_to(matrix, stack + matrix.shape[-2:])
    right = np.broadcast_to(right, stack + right.shape[-2:])
    entries = []
    for index in np.ndindex(stack):
        system, sides = kind(matrix[index].tolist()), kind(right[index].tolist())
        entries += system.solve(sides, nonstop=True, algorithm=algorithm).entries()
    return np.fromiter(entries, object, len(entries)).reshape(right.shape)


def matrix_sqrt(matrix: Array) -> Array:
    """Enclose the symmetric square roots of a stack of real positive definite matrices.

    Denman and Beavers' iteration gives a positive definite R with R² ≈ A. The error E = R − √A
    solves RE + E√A = R² − A, so ‖E‖ ≤ ‖R⁻¹‖‖R² − A‖ in Frobenius' norm.
    """
    identity = from_decimal(np.broadcast_to(np.eye(matrix.shape[-1]), matrix.shape))
    with precision(2 * bits()):
        diagonal = np.diagonal(matrix, axis1=-2, axis2=-1)
        scale = midpoint(np.sqrt(diagonal.sum(-1, keepdims=True)))[..., None]
        root, inverse_root = midpoint(matrix / (scale * scale)), identity
        for _ in range(bits()):
            previous = root
            root = midpoint((root + solve(inverse_root, identity, False)) / 2)
            inverse_root = midpoint((inverse_root + solve(previous, identity, False)) / 2)
            if (abs(root - previous) < arb(2) ** (-bits() // 2)).all():
                break
        root = scale * (root + root.swapaxes(-1, -2)) / 2
        defect, inverse = root @ root - matrix, solve(root, identity)
        error = math.prod(abs(part).sum((-1, -2), keepdims=True) for part in (defect, inverse))
    return root + error * arb(0, 1)
