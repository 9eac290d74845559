"""The columns γ(x) that each method puts at a point, as combinations of φ and its gradient."""

from dataclasses import dataclass

import numpy as np

from certify import arithmetic
from certify.display import point
from certify.errors import InputError
from certify.inputs import Array
from certify.model.operator import Operator

# The metric is a difference of inner products. Below this share of them, it is rounding error.
LEAST_METRIC_SHARE = 1e-14


@dataclass(frozen=True)
class Geometry:
    """The unit atom φ̂ = φ/‖φ‖ to first order, at points (..., d).

    Attributes:
        pairs: (..., 1 + d, 1 + d) the Gram matrix of (φ, ∇φ).
        unit: (..., 1 + d, 1 + d) weights of (φ, ∇φ) in (φ̂, ∇φ̂).
        twist: (..., d) the rate ⟨φ̂, ∇φ̂⟩ at which the phase turns: imaginary, 0 for real atoms.
        metric: (..., d, d) the paper's 𝔤: the real Gram matrix of ∇φ̂ − φ̂·twist.
        speed: (..., d) ‖∂φ‖/‖φ‖, which is ≥ √𝔤 and sets how rounding errors grow.
    """

    pairs: Array
    unit: Array
    twist: Array
    metric: Array
    speed: Array


def geometry(operator: Operator, x: Array) -> Geometry:
    """Return the first-order geometry of the operator's atoms at the points `x`."""
    pairs = operator.self_inner(x, 1, 1)
    unit = operator.normalizer_from(pairs, x, 1)
    gram = arithmetic.adjoint(unit) @ pairs @ unit
    twist = gram[..., 0, 1:] - arithmetic.real(gram[..., 0, 1:])
    along = arithmetic.conj(twist)[..., :, None] * twist[..., None, :]
    metric = arithmetic.real(gram[..., 1:, 1:] - along)
    squares = arithmetic.to_float(np.diagonal(pairs, axis1=-2, axis2=-1)).real
    return Geometry(pairs, unit, twist, metric, np.sqrt(squares[..., 1:] / squares[..., :1]))


def metric_share(local: Geometry) -> Array:
    """Return the share of ‖∇φ‖² that changes the atom's shape, in the worst direction."""
    scale = np.where(local.speed > 0, local.speed, 1.0)
    scaled = arithmetic.to_float(local.metric) / scale[..., :, None] / scale[..., None, :]
    return scaled[..., 0, 0] if scaled.shape[-1] == 1 else np.linalg.eigvalsh(scaled)[..., 0]


def sr_lasso_frame(local: Geometry, x: Array, tau: Array) -> Array:
    """Return the weights of (φ, ∇φ) in γ = (φ̂, τ ⊙ 𝔤^(−½)∇φ̂), less the axes where τ = 0."""
    flat = ~(metric_share(local) > LEAST_METRIC_SHARE)
    if flat.any():
        raise InputError(
            f"near x = {point(arithmetic.to_float(x)[flat][0])} the atom keeps its shape in some "
            "direction, so a shift cannot be measured: use more samples or a narrower grid"
        )
    moving = tau > 0
    atom = local.unit[..., :1]
    tangents = local.unit[..., 1:] - atom * local.twist[..., None, :]
    whitening = arithmetic.inverse(arithmetic.matrix_sqrt(local.metric))[..., moving]
    return np.concatenate([atom, tangents @ whitening * arithmetic.like(x, tau[moving])], axis=-1)


def cbp_frame(local: Geometry, step: Array) -> Array:
    """Return the weights of (φ, φ′) in γ = (φ̂ + (h/2)φ̂′, φ̂ − (h/2)φ̂′)."""
    atom, half_step = local.unit[..., :1], local.unit[..., 1:] * step / 2
    return np.concatenate([atom + half_step, atom - half_step], axis=-1)
