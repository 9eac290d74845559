"""The vanishing-derivative certificate η_V of spikes off any grid, in floats or balls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from certify import arithmetic
from certify.arithmetic import to_float
from certify.certificates import conditions
from certify.certificates.analysis import LARGEST_MISS
from certify.certificates.columns import ULPS_AN_ENTRY
from certify.certificates.functions import DualVector
from certify.designs import frames
from certify.designs.grid_design import between_frames
from certify.inputs import Array
from certify.model import taylor
from certify.model.operator import Operator
from certify.model.spikes import Spikes

# With a larger bound on its error, η_V is not searched.
LARGEST_ERROR = 1e-4


class Vanishing:
    """The shortest p with η(xᵢ) = sign(aᵢ) at which |η|² is stationary, where η = ⟨φ̂, p⟩.

    For real data that is ∇η(xᵢ) = 0. For complex data only Re(sign(aᵢ)*·∇η) must vanish, because
    positions are real: asking more would give a longer p than the one that BLASSO's dual tends to.

    Attributes:
        x: (s, d) the spikes' positions, in floats.
        p: The dual vector.
        squared_norm: ‖p‖².
        mass: The total size of p's coefficients, which magnifies the rounding of a sum.
        error: A bound on the rounding error of η; ∞ if this precision cannot resolve it.
        singular: Whether the conditions on η are dependent.
        impossible: Whether they then contradict one another.
        exists: Whether η meets them and is accurate enough to search.
        speed: (s, d) the inverse of the kernel's width at each spike, in floats.
    """

    def __init__(
        self, operator: Operator, spikes: Spikes, lift: Callable[[Any], Array], bits: int
    ) -> None:
        self.bits, self.x, x = bits, spikes.points, lift(spikes.points)
        local = frames.geometry(operator, x)
        signs = lift(spikes.amplitudes) / abs(lift(spikes.amplitudes))
        atom = local.unit[..., :1]
        tangents = frames.sr_lasso_frame(local, x, np.ones(operator.dimension))[..., 1:]
        self.speed = np.sqrt(np.diagonal(to_float(local.metric), axis1=1, axis2=2))
        is_complex = operator.is_complex or np.iscomplexobj(spikes.amplitudes)
        turning = [atom * lift([1j])] if is_complex else []
        frame = np.concatenate([atom, tangents, *turning], axis=-1) * signs[:, None, None]
        self._width = frame.shape[-1]
        self._gram = arithmetic.real(between_frames(frame, operator.inner(x, x, 1, 1), frame))[None]

        moved = 2 * (local.speed * np.abs(spikes.points)).sum(-1).max()
        share = frames.metric_share(local).min()
        self._rounding = arithmetic.epsilon(x) * (ULPS_AN_ENTRY + moved) / share
        rows = None if operator.shape is None else int(np.prod(operator.shape)) * (1 + is_complex)
        decides_rank = conditions.decides_rank(bits, self._gram.shape[-1], rows)
        self._kernel = conditions.kernel_projector(self._gram) if decides_rank else None
        inverse = conditions.pseudo_inverse(self._gram, self._rounding, self._kernel)
        targets = lift(np.tile(np.eye(self._width)[0], len(spikes)))
        found = conditions.minimal_norm_certificate(inverse, targets[None], self._rounding)
        u = found.coefficients[0]
        weights = np.einsum("sjw,sw->sj", frame, u.reshape(len(spikes), -1))
        self.p = DualVector(operator, x, weights, 1)
        self.squared_norm = (u * targets).sum(keepdims=True)
        self.error = float(found.error[0] + arithmetic.radius(u).sum())
        self.singular, self.impossible = bool(inverse.singular[0]), found.miss[0] > LARGEST_MISS
        self.exists = self.error <= LARGEST_ERROR and not self.impossible
        self.mass = float(np.abs(to_float(u)).sum())

    def injectivity(self) -> tuple[conditions.Injectivity, int]:
        """Say whether the atoms and their tangents are independent, and which spike least so."""
        found = conditions.injectivity(self._gram, self._rounding, self._kernel)
        return found, found.weakest // self._width

    def modulus(self, x: Array, error: float) -> Array:
        """Return |η| at the floats x (n, d) within this error, in floats wherever they can."""
        operator = self.p.operator
        terms = operator.inner(x, self.x, 0, 1)[:, 0] * to_float(self.p.weights)
        terms = terms.reshape(len(x), -1) * operator.normalizer(x)[:, 0]
        heights, ulps = np.abs(terms.sum(-1)), ULPS_AN_ENTRY + np.abs(x) @ self.speed.max(0)
        rough = np.finfo(float).eps * ulps * np.abs(terms).sum(-1) > error
        if rough.any():
            heights[rough] = 1 - self.margins(x[rough])[0]
        return heights

    def margins(self, x: Array) -> tuple[Array, Array]:
        """Return 1 − |η| at the floats x (n, d), and bounds on its error."""
        margins = 1 - abs(self.p.eta(arithmetic.like(self.p.centres, x), 0)[:, 0])
        return to_float(margins), self.error + arithmetic.radius(margins)

    def curvatures(self) -> tuple[Array, float]:
        """Return the least eigenvalue of −∇²|η| at each spike in widths⁻², and an error bound."""
        dimension, eta = self.p.operator.dimension, self.p.eta(self.p.centres, 2)
        square = arithmetic.real(taylor.product(arithmetic.conj(eta), eta, dimension, 2))
        in_widths = self.speed[:, :, None] * self.speed[:, None]
        bend = -taylor.tensor(square, dimension, 2) / (2 * in_widths)
        # eigvalsh is off by the rounding of the largest entry; ‖φ̂″‖ is a few widths⁻².
        error = 10 * self.error + dimension * arithmetic.radius(bend).max()
        error += 8 * np.finfo(float).eps * np.abs(to_float(bend)).max() * (dimension > 1)
        return np.linalg.eigvalsh(np.nan_to_num(to_float(bend)))[:, 0], float(error)


@contextmanager
def vanishing(operator: Operator, spikes: Spikes, bits: int) -> Iterator[Vanishing]:
    """Work with the spikes' η_V at this precision."""
    with arithmetic.precision(bits) as lift:
        yield Vanishing(operator, spikes, lift, bits)
