"""The group Lasso restricted to a working set of groups, with the others held fixed."""

import numpy as np

from certify.designs.groups import Groups
from certify.designs.matrix import DenseDesign
from certify.errors import InputError
from certify.inputs import Array
from certify.solvers.grouped.gradient import gradient_steps
from certify.solvers.grouped.newton import solve_groups, solve_singles
from certify.solvers.grouped.problem import Problem, Selection
from certify.solvers.grouped.ridge import Form, GramForm, SampleForm

# With this many columns a row, factoring in the space of the samples is the cheaper way.
WIDE = 1.25
# From this many rows on, single precision saves more than its check costs.
SINGLE_ROWS = 200
# The solver holds about four arrays of this size, which is under 2 GB. A dense Γ raises the limit.
MAX_ENTRIES = 50_000_000


class WorkingSet:
    """Some groups, with the part of Γ that they need. What stays in the set is not recomputed.

    Attributes:
        atoms: The set's columns of Γ, as rows; None where the design can do without.
        gram: Their Gram matrix; None where they outnumber the samples.
        singles: Whether every group is one real unknown.
    """

    def __init__(self, problem: Problem, selection: Selection) -> None:
        self.problem, self.selection = problem, selection
        self.atoms: Array | None = None
        self.gram: Array | None = None
        self.singles = False

    def move(self, keep: Array, selection: Selection) -> None:
        """Become `selection`, which opens with the members that are now at the places `keep`."""
        problem, design, columns = self.problem, self.problem.design, selection.columns
        kept, samples = self.selection.groups.columns(keep), problem.observation.samples
        old, size, dense = len(kept), len(columns), isinstance(design, DenseDesign)
        self.singles = size == len(selection.members) and not problem.is_complex
        wide = samples is not None and not self.singles and size > WIDE * len(samples)
        entries = size * ((design.rows or 0) if wide else size) * (1 + problem.is_complex) ** 2
        if entries > MAX_ENTRIES + (2 * design.columns * (design.rows or 0) if dense else 0):
            raise InputError(
                f"{size:,} coupled columns are in play at once, too many to factor: raise λ"
            )
        self.selection = selection
        if not (wide or dense):
            self.atoms = None
        elif self.atoms is None or not old:
            self.atoms = design.atoms(columns)
        else:
            atoms = np.empty((size, self.atoms.shape[1]), self.atoms.dtype)
            self.atoms.take(kept, axis=0, out=atoms[:old], mode="clip")  # "raise" copies twice
            if size > old:
                atoms[old:] = design.atoms(columns[old:])
            self.atoms = atoms
        if wide:
            self.gram = None
        elif self.gram is None or not old:
            self.gram = self._gram_rows(0)
        else:
            gram = np.empty((size, size), self.gram.dtype)
            gram[:old, :old] = self.gram.take(kept, 0).take(kept, 1)
            if size > old:
                gram[old:] = self._gram_rows(old)
                gram[:old, old:] = gram[old:, :old].conj().T
            self.gram = gram

    def _gram_rows(self, start: int) -> Array:
        if self.atoms is None:
            columns = self.selection.columns
            return self.problem.design.gram(columns[start:], columns)
        return self.atoms[start:].conj() @ self.atoms.T

    def form(self, z: Array, c: Array, residual: Array | None) -> Form:
        """Return the set's real problem, from its coefficients z at a point with correlations c."""
        problem = self.problem
        if self.gram is not None:
            own = problem.real(c[self.selection.columns])
            return GramForm(problem.real_gram(self.gram), problem.real(z), own)
        assert self.atoms is not None
        assert residual is not None
        samples = problem.real(residual.astype(problem.dtype))
        precision = np.float32 if len(samples) >= SINGLE_ROWS else np.float64
        return SampleForm(problem.real_atoms(self.atoms), problem.real(z), samples, precision)

    def approach(
        self, form: Form, starts: Array, lams: Array, tol: float, rounds: int
    ) -> tuple[Array, Array]:
        """Return points nearer the best, one a λ, by cheap steps; and which are within `tol`."""
        problem = self.problem
        if problem.nonnegative or len(problem.unpenalised):
            return starts, np.zeros(len(lams), bool)
        bounds = lams[:, None] * self.selection.weights
        z, solved = gradient_steps(
            form, problem.real(starts), self._real_groups, bounds, tol, rounds
        )
        return z.view(problem.dtype), solved

    @property
    def _real_groups(self) -> Groups:
        members, _, groups, _ = self.selection
        return self.problem.groups.subset(members, 2) if self.problem.is_complex else groups

    def solve(self, form: Form, start: Array, lam: float, tol: float) -> Array:
        """Return the set's best coefficients, to a relative violation of `tol`."""
        problem, groups = self.problem, self._real_groups
        start, bounds = problem.real(start), lam * self.selection.weights
        if problem.nonnegative or not len(problem.unpenalised):
            z = _solve(form, start, groups, bounds, tol, problem.nonnegative)
        else:
            z = _solve_projected(form, start, groups, bounds, tol, problem.unpenalised_basis)
        return z.view(problem.dtype)


def _solve(
    form: Form, start: Array, groups: Groups, bounds: Array, tol: float, nonnegative: bool = False
) -> Array:
    if isinstance(form, GramForm) and len(start) == groups.count:
        return solve_singles(form, start, bounds, tol, nonnegative)
    return solve_groups(form, start, groups, bounds, tol)


def _solve_projected(
    form: Form, start: Array, groups: Groups, bounds: Array, tol: float, basis: Array
) -> Array:
    """Project the unpenalised columns out, solve for the others, and fit them to what is left."""
    free = groups.spread(bounds == 0)
    z, rest, fitted = form.z.copy(), form.z[~free], basis @ form.c[free]
    reduced: Form
    if isinstance(form, GramForm):
        overlap = basis @ form.gram[free][:, ~free]
        gram = form.gram[~free][:, ~free] - overlap.T @ overlap
        reduced = GramForm(gram, rest, form.c[~free] - fitted @ overlap)
    else:
        span = basis @ form.atoms[free]
        overlap = span @ form.atoms[~free].T
        atoms = form.atoms[~free] - overlap.T @ span
        reduced = SampleForm(atoms, rest, form.residual - fitted @ span)
    if len(rest):
        penalised = bounds.nonzero()[0]
        z[~free] = _solve(reduced, start[~free], groups.subset(penalised), bounds[penalised], tol)
    z[free] += (fitted - overlap @ (z[~free] - rest)) @ basis
    return z
