"""Hold a check on a grid against the reference and the full solver, and against its variants."""

from contextlib import suppress
from functools import partial

import numpy as np

import certify as ct
from benchmarks.audit import reference
from benchmarks.audit.atoms import exact, rounded
from benchmarks.audit.optimality import NOISE_ROUNDING, Optimality
from benchmarks.audit.problems import draw, random_matrix

# The solver's support is believed where its optimality residual is this far below any slack.
SOLVER_RESOLUTION = 1e-3
SCAN_POINTS = 40
# The manual lets p miss the signs by this much, as the rounding of a position can make it.
INPUT_ROUNDING = 1e-12


def compare(findings, problem, report, rng):
    if len(set(report.support)) < len(report.support):
        findings.expect("a shared cell is a no", not report.recoverable)
        return
    truth = reference.OnGrid(problem, report.support)
    findings.expect("each cell is the nearest", truth.farthest <= 0.5, truth.farthest)
    singular = " with a singular Γ_I" * truth.is_singular
    try:
        findings.expect_condition(f"(IC) margin{singular}", report.ic, truth.ic_margin(truth.z))
    except reference.Singular as miss:
        if miss.args[0] > INPUT_ROUNDING:
            findings.expect("(IC) fails where no p has the signs", not report.ic.holds)
    findings.expect_condition(f"(N) margin{singular}", report.nullspace, truth.nullspace_margin())
    if report.recoverable is None or not report.lam_max:
        return
    expect_support = partial(expect_support_at, findings, report, Optimality(truth))
    for lam in report.lam_max * rng.uniform(0.05, 1, 4) ** [1, 1, 2, 4]:
        expect_support("at a random λ", lam)
    for low, high in report.windows:
        for edge in (low, high):
            step = 1e-3 * min(high - low, edge or high)
            for lam in (edge - step, edge + step)[edge == 0 :]:
                expect_support("beside a window's edge", lam)
    if report.breaking_noise:
        findings.expect("the radius is not broken", report.breaking_noise >= report.noise_radius)
        for noise in (0.999 * report.noise_radius, 1.0001 * report.breaking_noise):
            expect_support("under the worst noise", report.lam, noise)
    if variant := draw(rng, VARIANTS):
        with suppress(reference.Singular):
            variant(findings, problem, report, truth, rng)


def expect_support_at(findings, report, optimality, where, lam, noise=0.0):
    """Hold the report against the full solver; where it cannot tell or differs, against mpmath.

    A singular Γ_I always goes to mpmath, since the solver returns one of perhaps many minimisers.
    """
    if noise and 0 < report.nullspace.margin < NOISE_ROUNDING:
        return  # Γ*w comes in floats, whose rounding is then the image of a far larger noise
    predicted = any(low < lam < high for low, high in report.windows)
    predicted &= not noise or noise <= report.noise_radius
    solution = report.solve(lam, noise=noise)
    judge, found = "solver", solver_verdict(report, solution, lam)
    if found is (not predicted) and is_split(optimality.truth.problem, solution):
        found = None
    if found != predicted or optimality.truth.is_singular:
        with suppress(reference.Singular):
            added = noise * worst_correlations(report) if noise else None
            if (precise := optimality.support_is_right(lam, added, noise)) is not None:
                findings.compared["mpmath overrule the solver"] += found is (not precise)
                judge, found = (
                    "mpmath" + ", singular Γ_I," * optimality.truth.is_singular,
                    precise,
                )
    if found is not None:
        findings.expect(f"{judge} {where}", found == predicted, f"λ = {lam}, ‖w‖ = {noise}")


def is_split(problem, solution):
    """Say whether the solver's cells are so nearly dependent that it may share mass among them."""
    if not solution.coef.any():
        return False
    least = ct.check_group_lasso(design_of(problem), solution.coef).nullspace.margin
    return least**2 < solution.optimality


def worst_correlations(report):
    """Return Γ*w for the worst unit noise w: make it drown the data, and λ keep z at 0."""
    norm = 1e17 * report.lam_max
    return report.solve(1e3 * norm, noise=norm).correlations / norm


def solver_verdict(report, solution, lam):
    """Say whether the full solver's support is right, or None if it is too close to tell."""
    shape = (-1, 1) if report.method == "cbp" else (report.grid.size, -1)  # one group a row
    sizes = np.linalg.norm(solution.coef.reshape(shape), axis=1) / lam
    correlations = solution.correlations.reshape(shape) / lam
    scores = correlations.max(1) if report.method == "cbp" else np.linalg.norm(correlations, axis=1)
    slack = np.where(sizes > 0, sizes * report.nullspace.margin**2, 1 - scores).min()
    if max(solution.optimality, 1e-14 * report.lam_max / lam) > SOLVER_RESOLUTION * slack:
        return None
    return set(np.flatnonzero(sizes) // (len(sizes) // report.grid.size)) == set(report.support)


def design_of(problem):
    return ct.design(problem.operator, problem.grid, method=problem.method, tau=problem.taus)


def dense_scan(findings, problem, report, truth, rng):
    shares = (np.arange(SCAN_POINTS) + rng.random()) / SCAN_POINTS
    optimality = Optimality(truth)
    for lam in report.lam_max * shares**2:
        expect_support_at(findings, report, optimality, "on a dense scan of λ", lam)
    below, above = (report.solve(report.lam_max * f).coef.any() for f in (1 - 1e-6, 1 + 1e-6))
    findings.expect("λ_max", below and not above)


def known_noise(findings, problem, report, truth, rng):
    radius, breaking = report.noise_radius, report.breaking_noise
    norm = (radius or report.lam_max) * rng.choice([0.99, 1.01, 10 ** rng.uniform(-1, 1.5)])
    noisy = problem.check(noise_norm=norm)
    detail = f"{noisy.recoverable} at {norm}, for radius {radius} and breaking noise {breaking}"
    agrees = bool(noisy.recoverable) == (norm < radius) and noisy.confirmed is not False
    findings.expect("noise_norm against the radius", agrees, detail)
    if noisy.recoverable is False and problem.operator.shape and breaking:
        # The no claims a noise for every λ. At the best λ, one of that norm must then be known.
        findings.expect("noise_norm's no has a witness", norm >= breaking * (1 - 1e-3), detail)
    if noisy.recoverable and problem.operator.shape:
        y = problem.operator.measure(problem.spikes).ravel()
        noise = rng.normal(size=(len(y), 2)) @ [1, 1j if np.iscomplexobj(y) else 0]
        y = y + norm * noise / np.linalg.norm(noise)
        solution = ct.group_lasso(design_of(problem), y, noisy.lam, tol=1e-13)
        if (found := solver_verdict(report, solution, noisy.lam)) is not None:
            findings.expect("solver under a random noise of noise_norm", found, detail)


def rigorous(findings, problem, report, truth, rng):
    proof = problem.check(rigorous=True)
    findings.expect("rigorous keeps the verdict", proof.recoverable == report.recoverable)
    findings.expect_condition("rigorous (IC) margin", proof.ic, truth.ic_margin(truth.z))
    if proof.theorem and proof.theorem.window:
        least, most = proof.theorem.window
        inside = any(low <= least and most <= high for low, high in report.windows)
        findings.expect("Theorem 2's window is in a true one", inside, proof.theorem.reason)


def batch(findings, problem, report, truth, rng):
    x, a = problem.spikes.positions, problem.spikes.amplitudes
    options = {"method": problem.method, "tau": problem.taus}
    rows = ct.check_many(problem.operator, [x, x[::-1]], [a, 8 * a[::-1]], problem.grid, **options)
    for row, gain in enumerate((1, 8)):
        same_cells = row == 0 or not report.ties
        if rows.decided[row]:
            findings.expect("check_many's verdict", rows.recoverable[row] == report.recoverable)
        if same_cells and rows.ic_decided[row] and report.ic.holds is not None:
            findings.expect("check_many's (IC)", rows.ic_holds[row] == report.ic.holds)
        if same_cells and rows.recoverable[row]:
            ratio = rows.noise_radius[row] / gain / report.noise_radius
            findings.expect("check_many's radius", abs(ratio - 1) < 0.01, f"ratio {ratio}")


def as_group_lasso(findings, problem, report, truth, rng):
    own = rounded(truth.z)
    if problem.method == "cbp" and not own.all():  # a tie leaves a column out of the support
        return
    z = np.zeros((problem.grid.size, own.shape[1]), own.dtype)
    z[report.support] = own
    found = ct.check_group_lasso(design_of(problem), z.ravel())
    findings.expect_condition(
        "check_group_lasso on a design", found.ic, truth.ic_margin(exact(own))
    )


def any_matrix(findings, problem, report, truth, rng):
    arguments = random_matrix(rng)
    found, margin = ct.check_group_lasso(*arguments), reference.matrix_ic_margin(*arguments)
    findings.expect_condition("check_group_lasso on a matrix", found.ic, margin)


# How often a problem is also put to each of these.
VARIANTS = {
    None: 72,
    dense_scan: 4,
    known_noise: 5,
    rigorous: 3,
    batch: 4,
    as_group_lasso: 6,
    any_matrix: 6,
}
