"""Jets: a function's partial derivatives up to some order, along one array axis.

They are listed by degree, then by axis: f, ∂₀f, ∂₁f, ∂₀²f, ∂₀∂₁f, ∂₁²f, … So a jet of lower
order is a prefix, and entries 1..d are the gradient.
"""

import itertools
import math
from functools import cache

import numpy as np

from certify import arithmetic
from certify.inputs import Array

type MultiIndex = tuple[int, ...]


@cache
def multi_indices(dimension: int, order: int) -> tuple[MultiIndex, ...]:
    """Return the multi-indices α with |α| ≤ order, in the order of a jet's entries."""
    return tuple(
        tuple(axes.count(axis) for axis in range(dimension))
        for degree in range(order + 1)
        for axes in itertools.combinations_with_replacement(range(dimension), degree)
    )


def size(dimension: int, order: int) -> int:
    """Return the number of entries of a jet."""
    return math.comb(dimension + order, order)


@cache
def leibniz(dimension: int, order: int) -> tuple[tuple[int, int, int, int], ...]:
    """Return the terms (out, left, right, weight) of ∂^α(fg) = Σ C(α, β) ∂^βf ∂^(α−β)g."""
    indices = multi_indices(dimension, order)
    terms = []
    for (left, beta), (right, gamma) in itertools.product(enumerate(indices), repeat=2):
        alpha = tuple(b + g for b, g in zip(beta, gamma, strict=True))
        if sum(alpha) <= order:
            terms.append(
                (
                    indices.index(alpha),
                    left,
                    right,
                    math.prod(map(math.comb, alpha, beta, strict=True)),
                )
            )
    return tuple(terms)


@cache
def derivative_entries(dimension: int, order: int, axis: int) -> list[int]:
    """Return where the jet of ∂f/∂x_axis, of this order, sits in the jet of f."""
    longer = multi_indices(dimension, order + 1)
    return [
        longer.index(tuple(count + (k == axis) for k, count in enumerate(alpha)))
        for alpha in multi_indices(dimension, order)
    ]


def tensor(jet: Array, dimension: int, order: int) -> Array:
    """Return the value (order 0), gradient (1), Hessian (2), … from a jet on the last axis."""
    indices = multi_indices(dimension, order)
    entries = [
        indices.index(tuple(axes.count(axis) for axis in range(dimension)))
        for axes in itertools.product(range(dimension), repeat=order)
    ]
    return jet[..., np.reshape(entries, (dimension,) * order)]


def product(f: Array, g: Array, dimension: int, order: int) -> Array:
    """Return the jet of fg. Jets lie on the last axis."""
    return pairing(f[..., :, None] * g[..., None, :], dimension, order)


def pairing(pairs: Array, dimension: int, order: int) -> Array:
    """Return the jet of ⟨f, g⟩ from `pairs[..., α, β]` = ⟨∂^αf, ∂^βg⟩."""
    jet = np.zeros((*pairs.shape[:-2], size(dimension, order)), pairs.dtype)
    for out, left, right, weight in leibniz(dimension, order):
        jet[..., out] += weight * pairs[..., left, right]
    return jet


def inverse_sqrt(f: Array, dimension: int, order: int) -> Array:
    """Return the jet of 1/√f, by the binomial series in (f − f(x))/f(x)."""
    value = f[..., :1]
    excess = f / value
    excess[..., 0] = 0
    term = np.zeros_like(f)
    term[..., 0] = 1
    total = term
    for k in range(order):
        term = product(term, excess, dimension, order) * (-1 - 2 * k) / (2 + 2 * k)
        total = total + term
    return total / np.sqrt(value)


def multiplier(f: Array, dimension: int, order: int) -> Array:
    """Return the matrices M with jet(fg) = jet(g) @ M."""
    matrix = np.zeros((*f.shape, f.shape[-1]), f.dtype)
    for out, left, right, weight in leibniz(dimension, order):
        matrix[..., right, out] = weight * f[..., left]
    return matrix


def powers(base: Array, order: int) -> Array:
    """Return 1, base, base², … on a new first axis."""
    terms = [arithmetic.like(base, np.ones(base.shape))]
    for _ in range(order):
        terms.append(terms[-1] * base)
    return np.stack(terms)
