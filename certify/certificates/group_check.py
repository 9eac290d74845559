"""(IC) and (N) for any matrix and groups (the paper's section 3)."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.arithmetic import to_float
from certify.certificates import conditions
from certify.certificates.analysis import DECISIVE_SHARE
from certify.certificates.conditions import PRECISIONS
from certify.certificates.group_support import GroupSupport, Lift
from certify.certificates.ladder import DIGITS_BUDGET, VERDICT_BUDGET
from certify.certificates.report import Condition
from certify.designs.groups import as_groups
from certify.designs.matrix import as_design
from certify.display import Result
from certify.errors import InputError
from certify.inputs import Array

# Where Γ_I has a kernel, z comes from a solver, so its signs reach the range of Γ_I* only so well.
LARGEST_MISS = 1e-6
# The relative error of the margins that is sought where bits come cheap.
ACCURACY = 1e-7
# The inputs are short decimals, so a margin that vanishes to this accuracy is 0.
ZERO_MARGIN = 1e-200


@dataclass(frozen=True, repr=False, eq=False)
class GroupReport(Result):
    """The conditions under which the group Lasso keeps the support of z under small noise.

    Attributes:
        ic: (IC). `worst` is a group's label.
        nullspace: (N).
        injective: Whether Γ_I is injective. Recovery can be stable without that.
        p0: Γ_I (Γ_I*Γ_I)† sign(z). Without samples, its coefficients, one a column of Γ_I.
        miss: ‖Γ_I*p0 − sign(z)‖. (IC) needs it to be 0.
        scores: ‖Γⱼ*p0‖ for every group, in the sorted order of the labels.
        support: The labels of the groups in which z is not 0.
    """

    ic: Condition
    nullspace: Condition
    injective: bool | None
    p0: Array
    miss: float
    scores: Array
    support: Array

    def headline(self) -> str:
        verdicts = {self.ic.holds, self.nullspace.holds}
        if False in verdicts:
            return "Theorem 1 does not apply: (IC) or (N) fails."
        if None in verdicts:
            return "Undecided."
        return "Stable: small noise and a small λ keep the support."

    def rows(self) -> list[tuple[str, str]]:
        injective = {True: "injective", False: "has a kernel", None: "undecided"}[self.injective]
        missed = f"; Γ_I*p0 misses the signs by {self.miss:.3g}" * (self.miss > LARGEST_MISS)
        return [
            ("(IC)", self.ic.summary() + missed),
            ("(N)", self.nullspace.summary()),
            ("Γ_I", injective),
        ]


def check_group_lasso(matrix: object, z: ArrayLike, groups: object = None) -> GroupReport:
    """Check (IC) and (N) for the coefficients z of min ½‖y − Γz‖² + λ Σ‖zᵢ‖.

    The rank of a matrix of floats is its numerical rank: dependence up to rounding counts.

    Args:
        matrix: Γ, in any form that `group_lasso` takes.
        z: The true coefficients, one a column.
        groups: A group size, or one label a column in any order.
    """
    design = as_design(matrix)
    partition, z = as_groups(groups, design), inputs.numbers(z, "z")
    if z.shape != (design.columns,):
        raise InputError(f"z needs one entry a column ({design.columns}), not shape {z.shape}")
    if not z.any():
        raise InputError("z is 0: there is no support to check")
    if design.nonnegative and (z != np.abs(z)).any():
        raise InputError("this design is non-negative, so z must be real and ≥ 0")
    if design.nonnegative and partition.count != design.columns:
        raise InputError("a non-negative design has one column a group: leave groups out")
    support = GroupSupport(design, partition, z)
    rivals = np.setdiff1d(np.arange(partition.count), support.groups)
    scores = np.ones(partition.count)
    for bits in PRECISIONS:
        with arithmetic.precision(bits) as lift:
            report, rivals, accurate = _examine(support, rivals, scores, bits, lift)
        decided = None not in (report.ic.holds, report.nullspace.holds)
        budget = DIGITS_BUDGET if decided else VERDICT_BUDGET
        if (decided and accurate) or support.work(rivals) > budget:
            break
    return report


def _examine(
    support: GroupSupport, rivals: Array, scores: Array, bits: int, lift: Lift
) -> tuple[GroupReport, Array, bool]:
    """Score the groups `rivals` at this precision, and write that into `scores`.

    Return the report, the rivals that may still be the worst, and whether the margins are accurate.
    """
    names, signs = support.partition.names, support.signs(lift)
    gram, cross, rounding = support.inner_products(rivals, lift)
    # A power of two, so that dividing by it is exact.
    norm = 2.0 ** (np.frexp(to_float(np.diagonal(gram)).max())[1] // 2)
    gram, cross = gram / norm**2, cross / norm**2
    kernel = support.kernel(gram, bits)
    inverse = conditions.pseudo_inverse(gram[None], rounding, kernel)
    p0 = conditions.minimal_norm_certificate(inverse, signs[None], rounding)
    u, miss, known = p0.coefficients[0], float(p0.miss[0]), bool(inverse.known[0])
    values = cross @ u if support.design.nonnegative else support.norms(cross @ u, rivals)
    scores[rivals] = to_float(values)
    scores[support.groups] = to_float(support.norms(gram @ u, support.groups))

    gain, margins = max(1.0, support.largest_norm / norm), to_float(1 - values)
    # A numerical kernel is found in floats, and more bits do not mend its error.
    is_rough = kernel is not None and not support.has_exact_rank
    floor = is_rough * np.finfo(float).eps * gain * inverse.conditioning[0] ** 2
    error = gain * p0.error[0] + arithmetic.radius(values).max(initial=0) + floor
    ic = Condition(None, np.nan, np.nan, None, False, "(IC)")
    if known:
        ic = _ic(names(rivals), margins, error, miss)

    basis = signs[:, None] * np.eye(support.own.count).repeat(support.own.sizes, axis=0)
    signed = basis.T @ gram @ basis
    found = conditions.injectivity(signed[None], rounding, support.kernel(signed, bits, basis))
    least, weakest = found.margin * norm, names(support.groups)[[found.weakest]].item()

    report = GroupReport(
        ic=ic,
        nullspace=Condition(found.holds, least, least, weakest, False, "(N)"),
        injective=not inverse.singular[0] if known else None,
        p0=support.dual_vector(u / norm**2, lift),
        miss=miss,
        scores=scores,
        support=names(support.groups),
    )
    accurate = error < max(ACCURACY * min(abs(ic.margin), 1), 2 * floor) or miss > LARGEST_MISS
    close = margins <= margins.min(initial=np.inf) + 2 * error
    return report, rivals[close], accurate and found.error < ACCURACY


def _ic(labels: Array, margins: Array, error: float, miss: float) -> Condition:
    """Return (IC) from the margins of the groups with these labels."""
    if not len(labels):
        return Condition(miss <= LARGEST_MISS, 0.0, 1.0, None, False, "(IC)")
    margin = float(margins.min())
    holds = margin > 0 if error < DECISIVE_SHARE * abs(margin) else None
    if miss > LARGEST_MISS or margin <= error < ZERO_MARGIN:
        holds = False
    return Condition(holds, 1 - margin, margin, labels[[margins.argmin()]].item(), False, "(IC)")
