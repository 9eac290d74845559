"""Times the peers for solver.py, in their own environment. It reads and writes JSON lines.

Each peer's tolerance starts loose and is tightened until the common gap check passes; only the
passing run is counted. Runs are forked, so that one which exceeds its cap can be ended.
"""

import json
import logging
import multiprocessing
import os
import signal
import sys
import warnings
from functools import partial

import adelie
import celer
import cvxpy
import numpy as np
import skglm
from scipy.sparse import csc_array
from skglm.utils.data import grp_converter
from solver_problems import PROBLEMS, TARGET_GAP, Task, fastest, lam_max, timed, worst_gap

# A peer is stopped once it has taken this multiple of the best time so far, plus a margin.
SLACK, MARGIN_SECONDS = 1.3, 0.05
MAX_ATTEMPTS = 6


def run_adelie(task, tol, lead_in=False):
    """With `lead_in`, approach λ along five values a decade, which is often faster."""
    matrix, y, size, lams = task
    if lead_in:
        top = lam_max(matrix, y, size)
        lams = np.geomspace(top, lams[0], 1 + round(5 * np.log10(top / lams[0])))[1:]
    count = matrix.shape[1] // size
    fit = adelie.grpnet(
        matrix,
        adelie.glm.gaussian(y),
        groups=size * np.arange(count),
        penalty=np.ones(count),
        lmda_path=lams / len(y),
        tol=tol,
        max_iters=10**9,
        intercept=False,
        early_exit=False,
        progress_bar=False,
    )
    return fit.betas[len(lams) - len(task.lams) :].toarray()


def run_celer(task, tol):
    matrix, y, size, lams = task
    kind = {"pb": "grouplasso", "groups": size} if size > 1 else {"pb": "lasso"}
    settings = {"alphas": lams / len(y), "tol": tol, "prune": 1, "max_iter": 100}
    return celer.celer_path(matrix, y, **kind, **settings)[1].T


def run_skglm(task, tol):
    matrix, y, size, (lam,) = task
    alpha, columns = lam / len(y), matrix.shape[1]
    common = {"tol": tol * alpha, "fit_intercept": False}
    if size == 1:
        model = skglm.datafits.Quadratic(), skglm.penalties.L1(alpha)
        return skglm.solvers.AndersonCD(10**4, **common).solve(matrix, y, *model)[0]
    indices, pointers = grp_converter(size, columns)
    model = (
        skglm.datafits.QuadraticGroup(pointers, indices),
        skglm.penalties.WeightedGroupL2(alpha, np.ones(columns // size), pointers, indices),
    )
    solver = skglm.solvers.GroupBCD(10**5, 1000, **common)
    z = solver.solve(matrix, y, *model)[0]
    if worst_gap(task, z) > TARGET_GAP:  # its updated Γz drifts, and a restart mends that
        z = solver.solve(matrix, y, *model, z, matrix @ z)[0]
    return z


def run_clarabel(task, tol):
    """Through CVXPY, whose modelling is timed too. Zeros of Γ are not stored."""
    matrix, y, size, (lam,) = task
    z = cvxpy.Variable(matrix.shape[1])
    norms = cvxpy.norm(z.reshape((-1, size), order="C"), axis=1) if size > 1 else cvxpy.abs(z)
    cost = cvxpy.sum_squares(y - csc_array(matrix) @ z) / (2 * lam) + cvxpy.sum(norms)
    tolerances = dict.fromkeys(["tol_gap_abs", "tol_gap_rel", "tol_feas"], tol)
    problem = cvxpy.Problem(cvxpy.Minimize(cost))
    problem.solve("CLARABEL", direct_solve_method="qdldl", max_threads=1, **tolerances)
    return z.value


# The solver, its first tolerance, and the power of the gap to which its tolerance is proportional.
PEERS = {
    "adelie": (run_adelie, 1e-15, 2),
    "adelie, led in": (partial(run_adelie, lead_in=True), 1e-15, 2),
    "celer": (run_celer, 1e-10, 1),
    "skglm": (run_skglm, 1e-7, 1),
    "Clarabel": (run_clarabel, 1e-9, 1),
}


def attempt(solve, task, tol, cap):
    """Return (seconds, gap), or None if the solver fails or exceeds `cap` CPU seconds."""

    def child():
        signal.setitimer(signal.ITIMER_PROF, cap)
        seconds, z = timed(lambda: solve(task, tol))
        signal.setitimer(signal.ITIMER_PROF, 0)
        gap = worst_gap(task, z)
        if gap <= TARGET_GAP:
            seconds = fastest(lambda: solve(task, tol), seconds)
        sender.send((seconds, gap))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    process = multiprocessing.get_context("fork").Process(target=child)
    process.start()
    process.join()
    return receiver.recv() if receiver.poll() else None


def best_time(peer, task, cap):
    """Return the peer's seconds at the loosest tolerance tried that passes, or None."""
    solve, tol, power = PEERS[peer]
    for _ in range(MAX_ATTEMPTS):
        outcome = attempt(solve, task, tol, cap)
        if outcome is None:
            break
        seconds, gap = outcome
        if gap <= TARGET_GAP:
            return seconds
        tol *= np.clip((0.7 * TARGET_GAP / gap) ** power, 1e-6, 0.3)
    return None


def main():
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # whatever a peer prints must not mix with the replies
    warnings.simplefilter("ignore")
    logging.disable()
    matrix, y, _ = PROBLEMS["gauss_small"](np.random.default_rng(0))
    for size in (1, 2):  # compile before any timing
        for solve, _, _ in PEERS.values():
            solve(Task(matrix, y, size, np.array([lam_max(matrix, y, size) / 2])), 1e-6)
    for request in map(json.loads, sys.stdin):
        with np.load(request["file"]) as saved:
            task = Task(saved["matrix"], saved["y"], request["size"], np.array(request["lams"]))
        cap, times = request["cap"], {}
        for peer in request["peers"]:
            if (seconds := best_time(peer, task, cap)) is not None:
                times[peer] = seconds
                cap = min(cap, SLACK * seconds + MARGIN_SECONDS)
        print(json.dumps(times), file=replies, flush=True)


if __name__ == "__main__":
    main()
