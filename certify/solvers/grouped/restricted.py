"""The group Lasso restricted to a working set of groups, with the others held fixed."""

from dataclasses import dataclass

import numpy as np

from certify.designs.base import Design, Observation
from certify.designs.groups import Groups
from certify.designs.matrix import DenseDesign
from certify.inputs import Array
from certify.solvers.grouped.newton import solve_groups, solve_singles
from certify.solvers.grouped.ridge import GramForm, SampleForm

# With this many columns a row, factoring in the space of the samples is the cheaper way.
WIDE = 1.25
# Directions among the unpenalised columns with a smaller share of their energy are rounding error.
LEAST_EIGENVALUE_SHARE = 1e-15


@dataclass
class Problem:
    """Minimise ½‖y − Γz‖² + λ Σ weightsᵢ‖zᵢ‖, for any λ."""

    design: Design
    observation: Observation
    groups: Groups
    weights: Array
    nonnegative: bool

    def __post_init__(self) -> None:
        self.is_complex = self.observation.correlations.dtype.kind == "c" and not self.nonnegative
        self.dtype = complex if self.is_complex else float
        self.unpenalised = (self.weights == 0).nonzero()[0]

    def real(self, values: Array) -> Array:
        """Return coefficients or correlations as reals: two adjacent ones a complex unknown."""
        return values.view(float) if self.is_complex else values.real

    def real_gram(self, gram: Array) -> Array:
        """Return the Gram matrix of the real unknowns."""
        if not self.is_complex:
            return np.ascontiguousarray(gram.real)
        return self.real_atoms(gram.conj())

    def real_atoms(self, atoms: Array) -> Array:
        """Return the atoms of the real unknowns, as rows of real samples."""
        if not self.is_complex:
            return np.ascontiguousarray(atoms)
        pairs = np.ascontiguousarray(atoms[:, None] * np.array([[1], [1j]]))
        return pairs.view(float).reshape(2 * len(atoms), -1)


class WorkingSet:
    """Some groups, with the part of Γ that they need. What stays in the set is not recomputed."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.members = self.columns = np.zeros(0, int)
        self.groups = problem.groups.subset(self.members)
        self._gram: Array | None = None
        self._atoms: Array | None = None

    def update(self, keep: Array, new: Array) -> None:
        """Keep the members at the places `keep`, and add the groups numbered `new`."""
        problem, design = self.problem, self.problem.design
        if len(keep) == len(self.members) and not len(new):
            return
        kept, added = self.groups.columns(keep), problem.groups.columns(new)
        self.members = np.concatenate([self.members[keep], new])
        self.columns = np.concatenate([self.columns[kept], added])
        self.groups = problem.groups.subset(self.members)
        samples, old = problem.observation.samples, len(kept)
        singles = len(self.columns) == len(self.members) and not problem.is_complex
        wide = samples is not None and not singles and len(self.columns) > WIDE * len(samples)
        if not (wide or isinstance(design, DenseDesign)):
            self._atoms = None
        elif self._atoms is None:
            self._atoms = design.atoms(self.columns)
        elif len(added):
            self._atoms = np.concatenate([self._atoms[kept], design.atoms(added)])
        else:
            self._atoms = self._atoms[kept]
        if wide:
            self._gram = None
        elif self._gram is None or not old:
            self._gram = self._gram_rows(0)
        else:
            gram = np.empty((len(self.columns),) * 2, self._gram.dtype)
            gram[:old, :old] = self._gram.take(kept, 0).take(kept, 1)
            if len(added):
                gram[old:] = self._gram_rows(old)
                gram[:old, old:] = gram[old:, :old].conj().T
            self._gram = gram

    def _gram_rows(self, start: int) -> Array:
        if self._atoms is None:
            return self.problem.design.gram(self.columns[start:], self.columns)
        return self._atoms[start:].conj() @ self._atoms.T

    def apply(self, z: Array) -> Array:
        """Return Γz, for coefficients z that vanish outside the set."""
        if self._atoms is not None:
            return z[self.columns].dot(self._atoms)
        active = z.nonzero()[0]
        return self.problem.design.apply(active, z[active])

    def solve(self, z: Array, c: Array, residual: Array | None, lam: float, tol: float) -> Array:
        """Return the set's best coefficients, from a point z with these correlations c."""
        problem = self.problem
        start = problem.real(z[self.columns])
        form: GramForm | SampleForm
        if self._gram is not None:
            form = GramForm(problem.real_gram(self._gram), start, problem.real(c[self.columns]))
        else:
            assert self._atoms is not None
            assert residual is not None
            samples = problem.real(residual.astype(problem.dtype))
            form = SampleForm(problem.real_atoms(self._atoms), start, samples)
        groups = problem.groups.subset(self.members, 2) if problem.is_complex else self.groups
        bounds = lam * problem.weights[self.members]
        if isinstance(form, GramForm) and len(start) == groups.count:
            return solve_singles(form, bounds, tol, problem.nonnegative)
        solve = _solve_with_unpenalised if len(problem.unpenalised) else solve_groups
        return solve(form, groups, bounds, tol).view(problem.dtype)


def _solve_with_unpenalised(
    form: GramForm | SampleForm, groups: Groups, bounds: Array, tol: float
) -> Array:
    """Project the unpenalised columns out, solve for the others, and fit them to what is left."""
    free = groups.spread(bounds == 0)
    if isinstance(form, GramForm):
        cross = form.gram[free]
    else:
        cross = form.atoms[free] @ form.atoms.T
    norms = np.sqrt(cross[:, free].diagonal())
    norms = np.where(norms > 0, norms, 1.0)
    values, vectors = np.linalg.eigh(cross[:, free] / norms / norms[:, None])
    rank = values > LEAST_EIGENVALUE_SHARE * len(values) * values[-1]
    basis = (vectors[:, rank] / np.sqrt(values[rank])).T / norms  # orthonormal, as coefficients
    overlap, fitted = basis @ cross[:, ~free], basis @ form.c[free]
    z, rest = form.z.copy(), form.z[~free]
    if len(rest):
        reduced: GramForm | SampleForm
        if isinstance(form, GramForm):
            gram = form.gram[~free][:, ~free] - overlap.T @ overlap
            reduced = GramForm(gram, rest, form.c[~free] - fitted @ overlap)
        else:
            span = basis @ form.atoms[free]
            atoms = form.atoms[~free] - overlap.T @ span
            reduced = SampleForm(atoms, rest, form.residual - fitted @ span)
        z[~free] = solve_groups(
            reduced, groups.subset(bounds.nonzero()[0]), bounds[bounds > 0], tol
        )
    z[free] += (fitted - overlap @ (z[~free] - rest)) @ basis
    return z
