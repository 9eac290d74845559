"""A group-Lasso problem, and how far a point is from solving it."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from certify.designs.base import Design, Observation
from certify.designs.groups import Groups
from certify.inputs import Array

# A relative change of the objective below this may be rounding error.
OBJECTIVE_NOISE = 1e-13
# Smaller singular values of the unpenalised columns, or eigenvalues of their Gram matrix, are
# rounding error. Both are shares of the largest.
LEAST_SINGULAR_SHARE, LEAST_EIGENVALUE_SHARE = 1e-12, 1e-14
# Beyond this many entries, the unpenalised columns are known by their Gram matrix alone.
MAX_UNPENALISED_ENTRIES = 20_000_000


class Selection(NamedTuple):
    """Some groups: their numbers, their columns in turn, the partition of those, their weights."""

    members: Array
    columns: Array
    groups: Groups
    weights: Array


class Point(NamedTuple):
    """Coefficients z, with what one pass over Γ says about them at every λ.

    Attributes:
        selection: Groups outside which z is 0.
        z: The coefficients of the selection.
        sizes: Their norm in each group.
        residual: y − Γz, or None without samples.
        c: Γ*(y − Γz), for all columns.
        scores: ‖cᵢ‖/wᵢ, for all groups; 0 for the unpenalised.
        top: The highest score: the least λ for which the residual is dual feasible.
        energy: ‖y − Γz‖².
        mass: Σ wᵢ‖zᵢ‖.
        alignment: Re⟨z, c⟩.
    """

    selection: Selection
    z: Array
    sizes: Array
    residual: Array | None
    c: Array
    scores: Array
    top: float
    energy: float
    mass: float
    alignment: float

    def objective(self, lam: float) -> float:
        """Return ½‖y − Γz‖² + λ Σ wᵢ‖zᵢ‖."""
        return 0.5 * self.energy + lam * self.mass


@dataclass
class Problem:
    """Minimise ½‖y − Γz‖² + λ Σ weightsᵢ‖zᵢ‖, for any λ. No weights means that all are 1."""

    design: Design
    observation: Observation
    groups: Groups
    weights: Array | None
    nonnegative: bool

    def __post_init__(self) -> None:
        self.is_complex = self.observation.correlations.dtype.kind == "c" and not self.nonnegative
        self.dtype = complex if self.is_complex else float
        self.unpenalised = np.zeros(0, int)
        if self.weights is not None:
            self.unpenalised = np.flatnonzero(self.weights == 0)
            self._divisors = np.where(self.weights > 0, self.weights, np.inf)

    def select(self, members: Array) -> Selection:
        """Return the groups numbered `members`."""
        weights = np.ones(len(members)) if self.weights is None else self.weights[members]
        return Selection(
            members, self.groups.columns(members), self.groups.subset(members), weights
        )

    @cached_property
    def unpenalised_basis(self) -> Array:
        """Rows of real coefficients that combine the unpenalised columns into orthonormal ones."""
        columns, samples = self.groups.columns(self.unpenalised), self.observation.samples
        if samples is not None and len(columns) * len(samples) <= MAX_UNPENALISED_ENTRIES:
            atoms = self.real_atoms(self.design.atoms(columns))
            norms = np.linalg.norm(atoms, axis=1)
            norms[norms == 0] = np.inf
            vectors, values, _ = np.linalg.svd(atoms / norms[:, None], full_matrices=False)
            rank = values > LEAST_SINGULAR_SHARE * values.max()
        else:
            gram = self.real_gram(self.design.gram(columns, columns))
            norms = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), np.inf))
            squares, vectors = np.linalg.eigh(gram / norms / norms[:, None])
            values, rank = np.sqrt(abs(squares)), squares > LEAST_EIGENVALUE_SHARE * squares.max()
        return (vectors[:, rank] / values[rank]).T / norms

    def origin(self) -> Point:
        """Return the point z = 0."""
        seen, nothing = self.observation, self.select(np.zeros(0, int))
        scores = self.scores(seen.correlations)
        z, c, top = np.zeros(0, self.dtype), seen.correlations, float(scores.max())
        return Point(nothing, z, z.real, seen.samples, c, scores, top, seen.energy, 0.0, 0.0)

    def evaluate(self, selection: Selection, z: Array, atoms: Array | None = None) -> Point:
        """Return the point z, by one pass over Γ. `atoms` are the selection's, if at hand."""
        design, seen, active = self.design, self.observation, z.nonzero()[0]
        if not len(active):
            return self.point(selection, z, seen.samples, seen.correlations)
        if seen.samples is None:
            fitted = design.correlate(selection.columns[active], z[active])
            return self.point(selection, z, None, seen.correlations - fitted)
        fit = design.apply(selection.columns[active], z[active]) if atoms is None else z.dot(atoms)
        residual = seen.samples - fit
        return self.point(selection, z, residual, design.adjoint(residual))

    def point(self, selection: Selection, z: Array, residual: Array | None, c: Array) -> Point:
        """Return the point z, given its residual and correlations."""
        sizes, scores = selection.groups.norms(z), self.scores(c)
        alignment = float(np.vdot(z, c[selection.columns]).real)
        if residual is None:
            explained = np.vdot(z, self.observation.correlations[selection.columns]).real
            energy = max(self.observation.energy - float(explained) - alignment, 0.0)
        else:
            energy = float(np.vdot(residual, residual).real)
        mass, top = float(sizes.dot(selection.weights)), float(scores[scores.argmax()])
        return Point(selection, z, sizes, residual, c, scores, top, energy, mass, alignment)

    def gap(self, point: Point, lam: float) -> float:
        """Return the duality gap to the residual, shrunk to be feasible, over the objective.

        It is summed from terms that vanish at the minimum, so nothing cancels against ‖y‖².
        """
        shrink = lam / max(point.top, lam)
        gap = (1 - shrink) ** 2 * point.energy / 2 + abs(
            lam * point.mass - shrink * point.alignment
        )
        if not point.mass and point.top <= lam:  # only unpenalised groups, which are solved exactly
            return 0.0
        return gap / point.objective(lam)

    def violations(self, selection: Selection, z: Array, c: Array, lam: float) -> Array:
        """Return each group's distance from cᵢ to the subdifferential of its penalty, over λ."""
        groups, c = selection.groups, c[selection.columns] / lam
        sizes = groups.norms(z)
        idle = sizes == 0
        if self.nonnegative:
            c = np.where(idle, np.maximum(c.real, 0), c.real)
        pull = groups.spread(selection.weights / (sizes + idle)) * z
        return groups.norms(c - pull) - idle * selection.weights

    def optimality(self, point: Point, lam: float) -> float:
        """Return the largest of the `violations`, over all groups."""
        inside = self.violations(point.selection, point.z, point.c, lam).max(initial=0)
        if self.weights is None:
            return max(float(inside), point.top / lam - 1)
        return float(max(inside, ((point.scores / lam - 1) * self.weights).max()))

    def expand(self, point: Point) -> Array:
        """Return the point's coefficients for all columns."""
        z = np.zeros(self.design.columns, self.dtype)
        z[point.selection.columns] = point.z + 0.0  # which turns −0 into 0
        return z

    def real(self, values: Array) -> Array:
        """Return coefficients or correlations as reals: two adjacent ones a complex unknown."""
        return values.view(float) if self.is_complex else values.real

    def real_atoms(self, atoms: Array) -> Array:
        """Return the atoms of the real unknowns, as rows of real samples."""
        if not self.is_complex:
            return atoms
        pairs = np.ascontiguousarray(atoms[:, None] * np.array([[1], [1j]]))
        return pairs.view(float).reshape(2 * len(atoms), -1)

    def real_gram(self, gram: Array) -> Array:
        """Return the Gram matrix of the real unknowns."""
        return self.real_atoms(gram.conj()) if self.is_complex else np.ascontiguousarray(gram.real)

    def scores(self, c: Array) -> Array:
        """Return ‖cᵢ‖/wᵢ for every group, or 0 where wᵢ = 0."""
        norms = self.groups.norms(np.maximum(c.real, 0) if self.nonnegative else c)
        return norms if self.weights is None else norms / self._divisors
