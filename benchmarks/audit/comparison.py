"""Audit one random problem."""

import warnings

import numpy as np

import certify as ct
from benchmarks.audit import off_grid, on_grid
from benchmarks.audit.atoms import mp
from benchmarks.audit.findings import Findings
from benchmarks.audit.problems import random_problem

VERDICTS = {True: "Yes", False: "No", None: "Undecided"}
# A position one rounding away from an alias leaves a Gram matrix with eigenvalues of 1e-110.
RARE_DIGITS = 360


def audit(seed, rare=False):
    """Return the findings on the problem with this seed. A crash is a finding too."""
    findings = Findings()
    try:
        problem = random_problem(seed, rare)
        findings.groups = {"Method": problem.method, "Operator": problem.kind.replace("_", " ")}
        report = problem.check()
        findings.tally.update([VERDICTS[report.recoverable]])
        findings.tally.update(
            {"Past float64": report.bits > 53, "Confirmed": bool(report.confirmed)}
        )
        if report.recoverable is None:
            findings.undecided = report.reason
        if report.confirmed is not None:
            findings.expect("the solver inside check", report.confirmed, report.reason)
        compare = off_grid.compare if problem.method == "blasso" else on_grid.compare
        with (
            warnings.catch_warnings(action="ignore", category=ct.ConvergenceWarning),
            mp.workdps(RARE_DIGITS if rare else mp.dps),
        ):
            compare(findings, problem, report, np.random.default_rng([seed, 1]))
    except Exception as error:
        # An odd atom is 0 at x = 0, and a search off the grid that lands there is rightly refused.
        is_zero = isinstance(error, ct.InputError) and "atom at x = 0 vanishes" in str(error)
        if rare and is_zero:
            findings.compared["an atom that vanishes is refused"] += 1
        else:
            findings.faults.append(repr(error))
    return findings
