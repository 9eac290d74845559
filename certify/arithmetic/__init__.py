"""One code path for float64 and for ball arithmetic.

An array of dtype `object` holds FLINT balls (`arb`, `acb`); any other holds floats. Sums,
products, `@`, `np.exp` and `np.sqrt` work on both as they stand, and this module supplies the
rest. With balls, square by `x * x`: FLINT's `x ** 2` is NaN when the ball contains 0.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from itertools import combinations
from typing import Any

import numpy as np

from certify.inputs import Array

FLOAT_BITS = 53
# Convergence is quadratic, so this is ample for three axes.
JACOBI_SWEEPS = 8


@cache
def _balls() -> Any:
    """FLINT is loaded only once a ball is needed."""
    return import_module("certify.arithmetic.balls")


def is_ball(x: Any) -> bool:
    """Say whether `x` holds balls."""
    return (x if type(x) is np.ndarray else np.asarray(x)).dtype.hasobject


@contextmanager
def precision(bits: int) -> Iterator[Callable[[Any], Array]]:
    """Work with `bits` bits, and yield the function that lifts floats into that arithmetic.

    53 bits is float64. Above that, a float becomes the ball around the decimal it prints as.
    """
    if bits <= FLOAT_BITS:
        yield np.asarray
    else:
        with _balls().precision(bits):
            yield _balls().from_decimal


def like(x: Any, values: Any) -> Array:
    """Return the floats `values` in the arithmetic of `x`."""
    return _balls().from_decimal(values) if is_ball(x) else np.asarray(values)


def epsilon(x: Array) -> float:
    """Return the relative spacing of numbers in the arithmetic of `x`."""
    return 2.0 ** (1 - (_balls().bits() if is_ball(x) else FLOAT_BITS))


def pi(x: Array) -> Any:
    """Return π in the arithmetic of `x`."""
    return _balls().pi() if is_ball(x) else np.pi


def is_complex(x: Array) -> bool:
    """Say whether `x` has a complex type, whatever its values."""
    return _balls().is_complex(x) if is_ball(x) else np.iscomplexobj(x)


def real(x: Array) -> Array:
    """Return the real part. (`x.real` is wrong for arrays of balls.)"""
    return _balls().real(x) if is_ball(x) else x.real


def imag(x: Array) -> Array:
    """Return the imaginary part."""
    return _balls().imag(x) if is_ball(x) else x.imag


def conj(x: Array) -> Array:
    """Return the complex conjugate."""
    if not is_complex(x):
        return x
    return _balls().conj(x) if is_ball(x) else x.conj()


def adjoint(matrix: Array) -> Array:
    """Return the conjugate transpose of the last two axes."""
    return conj(matrix).swapaxes(-1, -2)


def norm(x: Array) -> Array:
    """Return the Euclidean norm along the last axis of a real array."""
    squares = np.einsum("...i,...i->...", x, x)
    return _balls().clipped_sqrt(squares) if is_ball(x) else np.sqrt(squares)


def maximum(x: Array, y: Array) -> Array:
    """Return the larger of two real arrays, entry by entry."""
    return (x + y + abs(x - y)) / 2 if is_ball(x) else np.maximum(x, y)


def midpoint(x: Array) -> Array:
    """Forget the radii, so that an iteration does not inflate them."""
    return _balls().midpoint(x) if is_ball(x) else x


def radius(x: Array) -> Array:
    """Return floats no smaller than the balls' radii (∞ for NaN); 0 for floats."""
    return _balls().radius(x) if is_ball(x) else np.zeros(np.shape(x))


def to_float(x: Array) -> Array:
    """Return the nearest float64 or complex128 values."""
    return np.asarray(x).astype(complex if is_complex(x) else float) if is_ball(x) else x


def solve(matrix: Array, right: Array, *, enclose: bool = True) -> Array:
    """Solve a stack of systems (..., n, n) for (..., n, k). A singular one gives NaN.

    With `enclose=False` balls act as long floats, which is what an iteration needs.
    """
    if is_ball(matrix):
        return _balls().solve(matrix, right, enclose)
    try:
        return np.linalg.solve(matrix, right)
    except np.linalg.LinAlgError:
        singular = (np.linalg.slogdet(matrix)[0] == 0)[..., None, None]
        regular = np.where(singular, np.eye(matrix.shape[-1]), matrix)
        return np.where(singular, np.nan, np.linalg.solve(regular, right))


def inverse(matrix: Array, *, enclose: bool = True) -> Array:
    """Invert a stack of matrices. A singular one gives NaN."""
    return solve(matrix, np.broadcast_to(np.eye(matrix.shape[-1]), matrix.shape), enclose=enclose)


def matrix_sqrt(matrix: Array) -> Array:
    """Return the symmetric square roots of a stack of real positive definite matrices."""
    size = matrix.shape[-1]
    if size == 1:
        return np.sqrt(matrix)
    if is_ball(matrix):
        return _balls().matrix_sqrt(matrix)
    # Jacobi's rotations keep the small eigenvalues of axes in unlike units; `eigh` does not.
    identity = np.broadcast_to(np.eye(size), matrix.shape)
    vectors = identity
    for i, j in list(combinations(range(size), 2)) * JACOBI_SWEEPS:
        first, second, mixed = matrix[..., i, i], matrix[..., j, j], matrix[..., i, j]
        if (np.abs(mixed) <= epsilon(matrix) * np.sqrt(np.abs(first * second))).all():
            continue
        angle = np.arctan2(np.where(second < first, -2, 2) * mixed, np.abs(second - first)) / 2
        rotation = identity.copy()
        rotation[..., i, i] = rotation[..., j, j] = np.cos(angle)
        rotation[..., i, j], rotation[..., j, i] = np.sin(angle), -np.sin(angle)
        matrix, vectors = adjoint(rotation) @ matrix @ rotation, vectors @ rotation
    roots = np.sqrt(np.diagonal(matrix, axis1=-2, axis2=-1))
    return (vectors * roots[..., None, :]) @ adjoint(vectors)
