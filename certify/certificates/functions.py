"""The functions η and f0 of a dual vector p, with their derivatives, in floats or balls."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from certify import arithmetic
from certify.errors import InputError
from certify.inputs import Array
from certify.model import taylor
from certify.model.grid import coordinates
from certify.model.operator import Operator
from certify.model.parts import in_parts


@dataclass(frozen=True)
class DualVector:
    """p = Σᵢ Σ_α weights[i, α] ∂^αφ(centres[i]), for |α| ≤ `order`."""

    operator: Operator
    centres: Array
    weights: Array
    order: int

    def correlate(self, x: Array, order: int) -> Array:
        """Return the jet of ⟨φ, p⟩ at the points (n, d)."""
        if self.operator.shape is not None:
            return self.operator.correlate(self.samples, x, order)
        parts = in_parts(x, self.weights.size * (order + 1) ** 2)
        blocks = (self.operator.inner(part, self.centres, order, self.order) for part in parts)
        weights = self.weights.ravel()
        return np.concatenate([b.reshape(*b.shape[:2], len(weights)) @ weights for b in blocks])

    def eta(self, x: Array, order: int) -> Array:
        """Return the jet of η = ⟨φ̂, p⟩ at the points (n, d)."""
        return np.einsum("nb,nba->na", self.correlate(x, order), self.operator.normalizer(x, order))

    @cached_property
    def samples(self) -> Array:
        """p itself, flat, where the operator has samples."""
        return self.operator.combine(self.centres, self.weights, self.order)

    def f0(self, x: Array, order: int, tau: Array) -> Array:
        """Return the jet of f0 = |η|² + ‖τ ⊙ 𝔤^(−½)(∇η − twist*·η)‖² at the points (n, d)."""
        dimension = self.operator.dimension

        def square(f: Array) -> Array:
            return arithmetic.real(taylor.product(arithmetic.conj(f), f, dimension, order))

        if not tau.any():
            return square(self.eta(x, order))
        longer = self.eta(x, order + 1)
        entries = np.array(
            [taylor.derivative_entries(dimension, order, k) for k in range(dimension)]
        )
        eta = longer[:, : entries.shape[1]]
        twist, metric = _geometry_jets(self.operator, x, order, entries)
        turning = taylor.product(arithmetic.conj(twist), eta[:, None], dimension, order)
        whitened = _whiten(metric, longer[:, entries] - turning, order)
        return square(eta) + square(whitened * arithmetic.like(x, tau)[:, None]).sum(1)


def _geometry_jets(operator: Operator, x: Array, order: int, entries: Array) -> tuple[Array, Array]:
    """Return the jets of the twist (n, d, jet) and of the metric (n, d, d, jet)."""
    dimension, jet = entries.shape
    pairs = operator.pairs_up_to(x, order + 1, total=order + 2)
    unit = operator.normalizer_from(pairs, x, order + 1)
    pairs = unit.swapaxes(-1, -2) @ pairs @ unit
    twist = taylor.pairing(pairs[:, :jet, entries].swapaxes(1, 2), dimension, order)
    both = pairs[:, entries[:, None, :, None], entries[None, :, None, :]]
    along = taylor.product(arithmetic.conj(twist)[:, :, None], twist[:, None], dimension, order)
    return twist, arithmetic.real(taylor.pairing(both, dimension, order) - along)


def _whiten(metric: Array, vector: Array, order: int) -> Array:
    """Return the jet of w = 𝔤^(−½)v, solving S·S = 𝔤 and S·w = v one derivative at a time."""
    count, dimension, jet = vector.shape
    base, identity = arithmetic.matrix_sqrt(metric[..., 0]), np.eye(dimension)
    sylvester = base[:, :, None, :, None] * identity[:, None, :]
    sylvester = (sylvester + sylvester.transpose(0, 2, 1, 4, 3)).reshape(count, *[dimension**2] * 2)
    root, whitened = [base], [arithmetic.solve(base, vector[..., :1])]
    for entry in range(1, jet):
        terms = [term[1:] for term in taylor.leibniz(dimension, order) if term[0] == entry]
        known = sum(w * root[a] @ root[b] for a, b, w in terms if a and b)
        rest = (metric[..., entry] - known).reshape(count, dimension**2, 1)
        root.append(arithmetic.solve(sylvester, rest).reshape(base.shape))
        known = sum(w * root[a] @ whitened[b] for a, b, w in terms if a)
        whitened.append(arithmetic.solve(base, vector[..., entry, None] - known))
    return np.concatenate(whitened, axis=-1)


def user_points(x: object, dimension: int) -> tuple[Array, tuple[int, ...]]:
    """Return a user's positions as points (n, d), and the shape to give their values."""
    points = coordinates(x, "x")
    if dimension == 1:
        return points.reshape(-1, 1), points.shape
    if points.shape[-1:] != (dimension,):
        raise InputError(
            f"x needs {dimension} coordinates on its last axis, not shape {points.shape}"
        )
    return points.reshape(-1, dimension), points.shape[:-1]


def user_values(jets: Array, dimension: int, order: int, shape: tuple[int, ...]) -> Array:
    """Return the derivatives of this order: numbers in 1-D, and otherwise gradients, Hessians, …"""
    values = taylor.tensor(arithmetic.to_float(jets), dimension, order)
    return values.reshape(shape + (() if dimension == 1 else values.shape[1:]))[()]
