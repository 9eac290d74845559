"""The constants of the paper's Theorem 2 for one configuration in one dimension, and its bound.

The theorem is taken in its corrected form: a minimum where the paper prints a maximum, and the
factors 2 that the derivatives of f0 carry. The constants are suprema over fine samples, in floats.
"""

from dataclasses import dataclass, replace

import numpy as np

from certify import arithmetic
from certify.arithmetic import to_float
from certify.certificates.analysis import Analysis
from certify.certificates.case import Case, dual_vector
from certify.certificates.functions import DualVector
from certify.certificates.report import describe_windows
from certify.designs.grid_design import GridDesign, between_frames
from certify.display import Result
from certify.errors import InputError
from certify.inputs import Array

SAMPLES_A_WIDTH = 8
NEAR_SAMPLES = 64
MAX_FAR_SAMPLES = 2000
NORM_SAMPLES = 48
# The step, in widths, of the differences that give γ′ and γ″. They are taken in balls.
DIFFERENCE_STEP = 1e-9


@dataclass(frozen=True, repr=False, eq=False)
class Theorem2(Result):
    """What Theorem 2 guarantees: the right support whenever ‖w‖/λ + C̄λ < `bound`.

    Attributes:
        applies: Whether some r meets the hypotheses.
        reason: Why not, or what the theorem then gives.
        epsilon_1: The largest |f0′| at the support's cells.
        M, r: f0″ ≤ −M within r of those cells.
        mu: f0 ≤ 1 − μ elsewhere on the grid's span.
        delta_2: The share of M that noise may use up.
        B: (B0, B1, B2): ‖f^(j) − f0^(j)‖ ≤ Bⱼ(1 + 2‖p0‖)‖p − p0‖.
        C_bar: 2C‖Γ_I†‖/minᵢ‖z*ᵢ‖, with C = ‖Γ_I†‖(1 + ‖p0‖) for the paper's unnamed constant.
        bound: min(μ/B0, δ₂M/B2, (M(1 − δ₂)h/2 − ε₁)/B1)/(1 + 2‖p0‖).
        remainder: ‖w‖, the Taylor remainder of the true data.
        window: The λ that the theorem guarantees for those data, or None.
        exact: The exact windows.
    """

    applies: bool
    reason: str
    exact: tuple[tuple[float, float], ...]
    epsilon_1: float | None = None
    M: float | None = None
    r: float | None = None
    mu: float | None = None
    delta_2: float | None = None
    B: tuple[float, ...] | None = None
    C_bar: float | None = None
    bound: float | None = None
    remainder: float | None = None
    window: tuple[float, float] | None = None

    def headline(self) -> str:
        return self.reason

    def rows(self) -> list[tuple[str, str]]:
        named = {"ε₁": self.epsilon_1, "M": self.M, "r": self.r, "μ": self.mu, "δ₂": self.delta_2}
        named |= dict(zip(("B0", "B1", "B2"), self.B or (), strict=False)) | {"C̄": self.C_bar}
        figures = ", ".join(
            f"{name} = {value:.4g}" for name, value in named.items() if value is not None
        )
        return [("constants", f"{figures} (sampled, in floating point)")] if figures else []


def stability_theorem(
    case: Case, bits: int, sampling_bits: int, exact: tuple[tuple[float, float], ...]
) -> Theorem2:
    """Evaluate Theorem 2 where (IC) holds. f0 is sampled with the fewer bits, which is faster."""
    if case.design.nonnegative or case.design.grid.dimension > 1:
        return Theorem2(False, "It covers the Lasso and SR-Lasso in one dimension only.", exact)
    with case.analysis(sampling_bits) as sampled:
        p0 = dual_vector(sampled)
    with case.analysis(bits) as analysis:
        if analysis.inverse.singular[0]:
            return Theorem2(False, "Its constant C is not explicit where Γ_I has a kernel.", exact)
        try:
            return _evaluate(analysis, p0, exact)
        except InputError as error:
            return Theorem2(False, f"It needs f0″, but {error}.", exact)


def _evaluate(
    analysis: Analysis, p0: DualVector, exact: tuple[tuple[float, float], ...]
) -> Theorem2:
    design = analysis.columns.design
    grid, centres = design.grid, design.grid.at(analysis.supports.cells[0])[:, 0]
    width = 1 / float(np.sqrt(to_float(analysis.columns.local.metric).max()))
    h, start, stop = float(grid.step[0]), grid.start[0], grid.stop[0]

    def f0(x: Array, order: int) -> Array:
        jets = p0.f0(arithmetic.like(p0.centres, x.reshape(-1, 1)), order, design.tau)
        return to_float(np.column_stack([1 - jets[:, 0], jets[:, 1:]])).reshape(*x.shape, -1)

    radii = np.linspace(0, 2 * width, NEAR_SAMPLES + 1)
    near = f0(np.clip(centres[:, None, None] + radii[:, None] * [-1, 1], *_walls(design)), 2)
    count = min(MAX_FAR_SAMPLES, int(SAMPLES_A_WIDTH * (stop - start) / width) + 2)
    x = np.concatenate(
        [np.linspace(start, stop, count), grid.axes[0], *(centres[:, None] + np.r_[radii, -radii])]
    )
    x = x[(x >= _walls(design)[0]) & (x <= _walls(design)[1])]
    offsets = x[:, None] - centres
    if grid.periodic[0]:
        offsets -= (stop - start) * np.rint(offsets / (stop - start))
    distance, slack = np.abs(offsets).min(-1), f0(x, 0)[:, 0]

    # One candidate for each r.
    epsilon = float(np.abs(near[:, 0, 0, 1]).max())
    M = -np.maximum.accumulate(near[..., 2].max((0, 2)))
    mu = np.array([slack[distance >= r * (1 - 1e-9)].min(initial=1) for r in radii])
    B0, B1, B2 = B = _lipschitz_constants(design, width)
    allowed = (M * h / 2 - epsilon) / (B1 + B2 * h / 2)  # at the δ₂ where the last two terms meet
    best = int(np.where(radii > 0, np.minimum(mu / B0, allowed), -np.inf).argmax())
    found = Theorem2(
        False, "", exact, epsilon, float(M[best]), float(radii[best]), float(mu[best]), B=B
    )
    if min(mu[best], allowed[best]) <= 0:
        why = "no r has both μ > 0 and h > 2ε₁/M"
        if M[1] <= 0:
            why = "f0 does not bend down at every spike"
        return replace(found, reason=f"It does not apply, although (IC) holds: {why}.")

    p0_norm, c_bar, remainder = _scales(analysis)
    bound = min(min(mu[best] / B0, allowed[best]) / (1 + 2 * p0_norm), 1.0)
    room = bound**2 - 4 * c_bar * remainder
    high = (bound + np.sqrt(max(room, 0))) / (2 * c_bar)
    window = (float(remainder / c_bar / high), float(high)) if room > 0 else None
    gives = f"λ in {describe_windows((window,))}" if window else "no λ at all"
    reason = (
        f"It asks for ‖w‖/λ + {c_bar:.4g}·λ < {bound:.4g}. At the remainder ‖w‖ = {remainder:.4g} "
        f"that guarantees {gives}, against the exact {describe_windows(exact)}."
    )
    return replace(
        found,
        applies=True,
        reason=reason,
        delta_2=float(allowed[best] * B2 / M[best]),
        C_bar=c_bar,
        bound=float(bound),
        remainder=remainder,
        window=window,
    )


def _walls(design: GridDesign) -> tuple[float, float]:
    grid = design.grid
    return (-np.inf, np.inf) if grid.periodic[0] else (grid.start[0], grid.stop[0])


def _lipschitz_constants(design: GridDesign, width: float) -> tuple[float, ...]:
    """Return the suprema of ‖γ‖², 2‖γ*γ′‖ and 2(‖γ*γ″‖ + ‖γ′‖²), where γ(x) maps p to ℝ^q."""
    q, step = design.width, width * DIFFERENCE_STEP
    stencil = np.kron(np.array([[0, 2, 0], [-1, 0, 1], [2, -4, 2]]) / 2, np.eye(q))
    constants = np.zeros(3)
    with arithmetic.precision(256) as lift:
        scale = lift(step) ** -np.arange(3).repeat(q)
        for x in np.linspace(design.grid.start[0], design.grid.stop[0], NORM_SAMPLES):
            points = (lift([x]) + lift(step) * np.arange(-1, 2))[:, None]
            frame = design.frame(points)
            gram = between_frames(
                frame, design.operator.inner(points, points, design.order, design.order), frame
            )
            gram = to_float(stencil @ gram @ stencil.T * scale * scale[:, None])
            a, b, c = (gram[k * q : (k + 1) * q, k * q : (k + 1) * q] for k in range(3))
            # ‖γ*γ′‖² is the largest eigenvalue of the product of the two Gram matrices.
            aa, ab, ac, bb = (
                np.abs(np.linalg.eigvals(u @ v)).max() ** 0.5
                for u, v in ((a, a), (a, b), (a, c), (b, b))
            )
            constants = np.maximum(constants, [aa, 2 * ab, 2 * (ac + bb)])
    return tuple(constants.tolist())


def _scales(analysis: Analysis) -> tuple[float, float, float]:
    """Return ‖p0‖, C̄ and ‖w‖, in the user's units."""
    supports, path, scale = analysis.supports, analysis.path, float(analysis.supports.scale[0])
    u, target = analysis.certificate.coefficients, path.target.reshape(1, -1)
    p0_norm = float(np.sqrt(to_float((u * supports.signs.reshape(u.shape)).sum(-1))[0]))
    dagger_squared = np.linalg.eigvalsh(to_float(path.inverse[0]))[-1]
    c_bar = (
        2 * dagger_squared * (1 + p0_norm) / (to_float(arithmetic.norm(path.target)).min() * scale)
    )

    # ‖w‖² = ‖y‖² − ‖Γ_I z*‖² − 2⟨z*, Γ_I*w⟩.
    x, a = supports.positions[0], supports.amplitudes
    energy = arithmetic.real(
        arithmetic.conj(a) @ analysis.columns.design.operator.inner(x, x)[:, 0, :, 0] @ a.T
    )
    fitted = target @ path.gram[0] + 2 * path.on_support(path.remainder).reshape(target.shape)
    square = 0.0 if analysis.placement.on_grid[0] else to_float(energy - fitted @ target.T).item()
    return p0_norm, float(c_bar), float(np.sqrt(max(square, 0)) * scale)
