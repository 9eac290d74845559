"""The minimal-norm certificate p0 and the injectivity in (N), with bounds on their rounding."""

from dataclasses import dataclass

import numpy as np

from certify import arithmetic
from certify.inputs import Array

# Float64, then balls. The last keeps 2^−bits within the range of a float.
PRECISIONS = (53, 128, 256, 512, 896)
# Where Γ_I must have a kernel, this precision tells its zero eigenvalues from its small ones.
RANK_BITS = 256
# First-order error bounds are trusted while rounding moves the least eigenvalue by this share.
FIRST_ORDER_SHARE = 0.01


@dataclass(frozen=True)
class Inverse:
    """The pseudo-inverses of a stack of Gram matrices.

    Attributes:
        matrix: (rows, k, k) K†, or 0 where it is not `known`.
        kernel: (rows, k, k) the projector on K's kernel; None if no row has one.
        singular: (rows,) whether K has a kernel.
        known: (rows,) whether this precision has resolved K's rank.
        norms: (rows, k) the columns' norms.
        conditioning: (rows,) a bound on 1/σ_min of Γ_I with unit columns, outside its kernel.
    """

    matrix: Array
    kernel: Array | None
    singular: Array
    known: Array
    norms: Array
    conditioning: Array


def pseudo_inverse(gram: Array, rounding: float, kernel: Array | None = None) -> Inverse:
    """Return K† = (K + P)⁻¹ − P, for the projector P on K's kernel (by default 0)."""
    size = gram.shape[-1]
    matrix = arithmetic.inverse(gram) if kernel is None else arithmetic.inverse(gram + kernel)
    squares = np.abs(arithmetic.to_float(np.diagonal(gram, axis1=1, axis2=2)))
    diagonal = arithmetic.to_float(np.diagonal(matrix, axis1=1, axis2=2))
    with np.errstate(over="ignore", invalid="ignore"):
        trace = np.einsum("rk,rk->r", squares, np.abs(diagonal))
        known = (diagonal > 0).all(-1) & (trace * size * rounding < FIRST_ORDER_SHARE)
    singular = np.zeros(len(gram), bool)
    if kernel is not None:
        matrix = matrix - kernel
        singular = arithmetic.to_float(np.trace(kernel, axis1=1, axis2=2)) > 0.5
    if not known.all():
        matrix = np.where(known[:, None, None], matrix, 0)
    conditioning = np.sqrt(np.where(known, trace, 1.0))
    return Inverse(matrix, kernel, singular, known, np.sqrt(squares), conditioning)


def decides_rank(bits: int, columns: int, rows: int | None) -> bool:
    """Say whether an eigenvalue lost at this precision counts as 0, in a real matrix this size."""
    return bits >= (RANK_BITS if rows is not None and columns >= rows else PRECISIONS[-1])


def kernel_projector(gram: Array) -> Array:
    """Return the projectors on the kernels of ball matrices; 0 where the rank is not plain.

    The rank is plain when no eigenvalue lies between ε^¾ and ε^¼. Then ρ(K + ρ)⁻¹ with ρ = ε^½
    has eigenvalues within ε^¼ of 0 or 1.
    """
    epsilon = arithmetic.epsilon(gram)
    ridge = epsilon**0.5
    near = ridge * arithmetic.inverse(gram + ridge * np.eye(gram.shape[-1]), enclose=False)
    squared = near @ near
    defect = arithmetic.to_float(np.trace(near - squared, axis1=1, axis2=2))
    rank = arithmetic.to_float(np.trace(squared, axis1=1, axis2=2))
    plain = (np.abs(defect) < epsilon**0.25) & (rank > 0.5)
    return np.where(plain[:, None, None], arithmetic.midpoint(squared), 0)


@dataclass(frozen=True)
class Certificate:
    """p0 = Γ_I u for a stack of supports.

    Attributes:
        coefficients: (rows, k) u = (Γ_I*Γ_I)† sign(z*).
        miss: (rows,) ‖Γ_I*p0 − sign(z*)‖, which is 0 unless Γ_I has a kernel.
        error: (rows,) a bound on the error of ⟨g, p0⟩ for unit g, beyond the radii of balls.
    """

    coefficients: Array
    miss: Array
    error: Array


def minimal_norm_certificate(inverse: Inverse, signs: Array, rounding: float) -> Certificate:
    """Return p0 = Γ_I (Γ_I*Γ_I)† sign(z*), the shortest p that interpolates the signs (rows, k)."""
    coefficients = np.einsum("rkl,rl->rk", inverse.matrix, signs)
    miss = np.zeros(len(signs))
    relative = np.full(len(signs), 0.0 if arithmetic.is_ball(signs) else rounding)
    if inverse.kernel is not None:
        lost = np.einsum("rkl,rl->rk", inverse.kernel, signs)
        miss = arithmetic.to_float(arithmetic.norm(lost))
        if arithmetic.is_ball(signs):
            relative[inverse.singular] = arithmetic.epsilon(signs) ** 0.25
    # An error δK in the entries acts on p0 as Γ_I K⁻¹ δK u does, and an error in a sign likewise.
    mass = np.einsum("rk,rk->r", np.abs(arithmetic.to_float(coefficients)), inverse.norms)
    mass += np.where(inverse.norms > 0, inverse.norms, 1.0).min(-1) ** -2.0
    error = relative * mass * (1 + np.sqrt(signs.shape[-1]) * inverse.conditioning)
    return Certificate(coefficients, miss, np.where(inverse.known, error, np.inf))


@dataclass(frozen=True)
class Injectivity:
    """Whether a matrix is injective (None if unresolved), its σ_min, and its weakest column."""

    holds: bool | None
    margin: float
    error: float
    weakest: int


def injectivity(gram: Array, rounding: float, kernel: Array | None) -> Injectivity:
    """Examine the matrix with this Gram matrix (1, k, k), given the projector on its kernel.

    σ_min comes from the inverse's largest eigenvalue, which float64 finds however small σ_min is.
    """
    inverse = pseudo_inverse(gram, rounding, kernel)
    if not inverse.known[0]:
        return Injectivity(None, 0.0, np.inf, 0)
    singular = bool(inverse.singular[0])
    matrix = kernel if kernel is not None and singular else inverse.matrix
    values, vectors = np.linalg.eigh(arithmetic.to_float(matrix[0]))
    weakest = int(np.abs(vectors[:, -1]).round(6).argmax())
    error = gram.shape[-1] * rounding * float(inverse.conditioning[0]) ** 2
    return Injectivity(not singular, 0.0 if singular else values[-1] ** -0.5, error, weakest)


def sign_gram(gram: Array, signs: Array) -> Array:
    """Return U*U for Uᵢ = Γᵢ sign(z*)ᵢ, whose injectivity is (N). Signs are (rows, s, q)."""
    spikes, size = signs.shape[1:]
    blocks = gram.reshape(-1, spikes, size, spikes, size)
    return np.einsum("ria,riaj->rij", signs, np.einsum("riajb,rjb->riaj", blocks, signs))
