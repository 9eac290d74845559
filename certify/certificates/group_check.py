"""(IC) and (N) for any matrix and groups (the paper's section 3)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from certify import arithmetic, inputs
from certify.arithmetic import to_float
from certify.certificates import conditions
from certify.certificates.analysis import DECISIVE_SHARE, MAX_COEFFICIENTS
from certify.certificates.columns import ULPS_AN_ENTRY, GridColumns, interleave
from certify.certificates.conditions import PRECISIONS
from certify.certificates.report import Condition
from certify.designs.base import Design
from certify.designs.grid_design import GridDesign
from certify.designs.groups import Groups, as_groups
from certify.designs.matrix import as_design
from certify.display import Result
from certify.errors import InputError
from certify.inputs import Array

# Where Γ_I has a kernel, z comes from a solver, so its signs reach the range of Γ_I* only so well.
LARGEST_MISS = 1e-6
ACCURACY = 1e-7
MAX_NORM = 1e60

Lift = Callable[[Any], Array]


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
        return (
            "Undecided."
            if None in verdicts
            else "Stable: small noise and a small λ keep the support."
        )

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
    support = _Support(design, partition, z)
    watched = np.setdiff1d(np.arange(partition.count), support.groups)
    scores = np.ones(partition.count)
    for bits in PRECISIONS:
        with arithmetic.precision(bits) as lift:
            report, watched = support.examine(watched, scores, lift, last=bits == PRECISIONS[-1])
        if watched is None:
            break
    return report


class _Support:
    """The support of z in a design, with its real coefficients."""

    def __init__(self, design: Design, partition: Groups, z: Array) -> None:
        self.design, self.partition = design, partition
        self.groups = np.flatnonzero(partition.norms((z != 0).astype(float)))
        self.columns = partition.columns(self.groups)
        if len(self.columns) > MAX_COEFFICIENTS:
            raise InputError(f"the support may have at most {MAX_COEFFICIENTS:,} columns")
        self.z, own = z[self.columns], partition.subset(self.groups)
        # Powers of two, so that scaling each group to about 1 changes no digit.
        self.exponents = -own.spread(np.frexp(np.maximum.reduceat(np.abs(self.z), own.starts))[1])
        with np.errstate(over="ignore", invalid="ignore"):
            self.gain = self._largest_norm(np.arange(partition.count))
            own_gain = self._largest_norm(self.groups)
        if not self.gain < MAX_NORM or (
            own_gain < 1 / MAX_NORM and design.rows and self.atoms(self.columns).any()
        ):
            raise InputError(f"the columns' norms must be from {1 / MAX_NORM:g} to {MAX_NORM:g}")
        # A matrix of floats has a numerical rank. An operator's design has an exact one.
        self.exact = isinstance(design, GridDesign)
        self.is_complex = not design.nonnegative and np.iscomplexobj(
            self.z * design.gram(self.columns[:1], self.columns[:1])[0]
        )
        self.parts = 1 + self.is_complex

    def realify(self, matrix: Array) -> Array:
        return interleave(matrix) if self.is_complex else arithmetic.real(matrix)

    def atoms(self, columns: Array) -> Array:
        """Return these columns' samples, one a column."""
        unit = np.ones(1)
        return np.stack([self.design.apply(column, unit) for column in columns[:, None]], axis=1)

    def inner_products(self, columns: Array, lift: Lift) -> tuple[Array, float]:
        """Return Γ[:, columns]* Γ_I as a real matrix, and the relative error of an entry."""
        design, ball = self.design, arithmetic.is_ball(lift(0.0))
        rounding = arithmetic.epsilon(lift(0.0)) * (ULPS_AN_ENTRY + np.sqrt(design.rows or 0))
        if isinstance(design, GridDesign):
            grid = GridColumns(design, lift, self.is_complex)
            cells, places = np.unique(self.columns // design.width, return_inverse=True)
            table = grid.against_cells(cells).swapaxes(2, 3).reshape(len(cells) * grid.size, -1)
            own = self._real(places * design.width + self.columns % design.width)
            return table[np.ix_(own, self._real(columns))].T, grid.rounding
        if ball and design.rows is not None:
            block = arithmetic.adjoint(lift(self.atoms(columns))) @ lift(self.atoms(self.columns))
        else:
            block = lift(design.gram(columns, self.columns))
        return self.realify(block), rounding

    def _real(self, columns: Array) -> Array:
        return (columns[:, None] * self.parts + np.arange(self.parts)).ravel()

    def kernel(self, gram: Array, basis: Array | None, last: bool) -> Array | None:
        """Return the projector on the kernel of Γ_I·basis, whose Gram matrix is given."""
        if self.exact:
            return conditions.kernel_projector(gram[None]) if last else None
        weights = np.eye(len(gram)) if basis is None else to_float(basis)
        own = self.realify(self.design.gram(self.columns, self.columns))
        # A column is measured against the terms that form it, which may cancel to rounding.
        norms = np.sqrt(np.abs(own.diagonal())) @ np.abs(weights)
        norms = np.where(norms > 0, norms, 1.0)
        if self.design.rows is None:
            factor = weights.T @ own / norms[:, None]
        else:
            atoms = self.atoms(self.columns)
            factor = interleave(atoms) if self.is_complex else np.vstack([atoms.real, atoms.imag])
        null = _null_space(factor @ weights, norms)
        return arithmetic.like(gram, null @ null.T)[None] if null.size else None

    def examine(
        self, watched: Array, scores: Array, lift: Lift, last: bool
    ) -> tuple[GroupReport, Any]:
        """Return the report at this precision, and the groups still in doubt (None if done)."""
        partition, own = self.partition, self.partition.subset(self.groups, self.parts)
        z = self.realify(
            (lift(self.z) * 2.0 ** (self.exponents // 2) * 2.0 ** -(-self.exponents // 2))[:, None]
        )[:, 0]
        signs = z / own.spread(_norms(z, own))
        block, rounding = self.inner_products(np.r_[self.columns, partition.columns(watched)], lift)
        gram, cross = block[: len(z)], block[len(z) :]
        size = float(to_float(np.diagonal(gram)).max()) or 1.0
        kernel = self.kernel(gram / size, None, last)
        inverse = conditions.pseudo_inverse(gram[None] / size, rounding, kernel)
        certificate = conditions.minimal_norm_certificate(inverse, signs[None], rounding)
        u, miss, known = (
            certificate.coefficients[0] / size,
            float(certificate.miss[0]),
            inverse.known[0],
        )

        basis = signs[:, None] * (own.spread(np.arange(own.count))[:, None] == np.arange(own.count))
        signed = basis.T @ gram @ basis / size
        found = conditions.injectivity(signed[None], rounding, self.kernel(signed, basis, last))
        margin, name = found.margin * size**0.5, partition.names(self.groups)[found.weakest].item()
        nullspace = Condition(found.holds, margin, margin, name, False, "(N)")

        values = (
            cross @ u
            if self.design.nonnegative
            else _norms(cross @ u, partition.subset(watched, self.parts))
        )
        scores[watched] = to_float(values)
        scores[self.groups] = to_float(_norms(gram @ u, own))
        margins = to_float(1 - values)
        gain = max(1.0, self.gain / size**0.5)
        floor = (
            np.finfo(float).eps
            * gain
            * inverse.conditioning[0] ** 2
            * (kernel is not None and not self.exact)
        )
        error = gain * certificate.error[0] + arithmetic.radius(values).max(initial=0) + floor
        ic = self._ic(watched, margins, error, miss, known, last)
        accurate = (
            error < ACCURACY * min(abs(ic.margin), 1) or miss > LARGEST_MISS or error < 2 * floor
        )
        done = accurate and found.error < ACCURACY and ic.holds is not None
        injective = bool(not inverse.singular[0]) if known else None
        report = GroupReport(
            ic, nullspace, injective, self._p0(u, lift), miss, scores, partition.names(self.groups)
        )
        return report, None if done else watched[margins <= margins.min(initial=np.inf) + 2 * error]

    def _largest_norm(self, groups: Array) -> float:
        """Return a bound on ‖Γⱼ‖ over these groups."""
        columns = self.partition.columns(groups)
        if not len(columns):
            return 0.0
        parts = np.array_split(columns, 1 + len(columns) // 64)
        squares = np.concatenate([self.design.gram(part, part).diagonal().real for part in parts])
        return float(np.sqrt(self.partition.subset(groups).sums(squares).max()))

    def _ic(
        self, watched: Array, margins: Array, error: float, miss: float, known: bool, last: bool
    ) -> Condition:
        if not known:
            return Condition(None, np.nan, np.nan, None, False, "(IC)")
        if not len(watched):
            return Condition(miss <= LARGEST_MISS, 0.0, 1.0, None, False, "(IC)")
        worst, margin = watched[margins.argmin()], float(margins.min())
        holds = margin > 0 if error < DECISIVE_SHARE * abs(margin) else None
        if miss > LARGEST_MISS or (holds is None and last and margin <= error):
            # The inputs are short decimals, so a margin that vanishes to 250 digits is 0.
            holds = False if miss > LARGEST_MISS or error < 1e-200 else None
        return Condition(
            holds, 1 - margin, margin, self.partition.names(np.array([worst])).item(), False, "(IC)"
        )

    def _p0(self, u: Array, lift: Lift) -> Array:
        if self.is_complex:
            u = u[::2] + lift([1j]) * u[1::2]
        return to_float(u if self.design.rows is None else lift(self.atoms(self.columns)) @ u)


def _norms(values: Array, groups: Groups) -> Array:
    """Return each group's norm, for packed real values in floats or balls."""
    if not arithmetic.is_ball(values):
        return groups.norms(values)
    return np.array(
        [arithmetic.norm(part)[()] for part in np.split(values, groups.starts[1:])][: groups.count]
    )


def _null_space(matrix: Array, scale: Array) -> Array:
    """Return an orthonormal basis of the numerical kernel, whatever the columns' scales."""
    _, values, rows = np.linalg.svd(np.linalg.qr(matrix / scale, mode="r"))
    rank = np.count_nonzero(values > np.finfo(float).eps * max(matrix.shape) * max(values[0], 1))
    return np.linalg.qr(rows[rank:].T / scale[:, None])[0]
