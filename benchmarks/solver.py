"""`group_lasso` beside skglm, celer, adelie and Clarabel: CPU time to a relative gap of 1e-8.

    python benchmarks/solver.py --peers-python PEERS/bin/python [--seed 1] [iid_q1 fourier:0.01 ...]

PEERS is an environment with requirements-peers.txt installed. A row is a problem, alone or with
a ratio λ/λ_max or the word `path`: 100 values of λ down to λ_max/100, beside adelie and celer.
Everything runs on one thread. The peers need a system with `fork`.
"""

import argparse
import json
import os
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

for library in ("OMP", "OPENBLAS", "MKL", "NUMBA", "RAYON"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402 (the thread counts are read at import)
from solver_problems import PROBLEMS, Task, fastest, lam_max, timed, worst_gap  # noqa: E402

import certify as ct  # noqa: E402

RATIOS = ["0.1", "0.01", "0.001"]
PATH_PROBLEMS = ["fourier", "iid_q5", "iid_q1"]
# The likely winner goes first, because its time caps the others'.
PEERS = ["adelie, led in", "adelie", "celer", "skglm", "Clarabel"]
CONIC_FIRST = ["gauss_medium", "gauss_large", "laplace"]
LEAST_CAP_SECONDS = 1.0


def time_certify(task):
    """Return the seconds and the gap, as the common check measures it."""
    matrix, y, size, lams = task

    def solve():
        if len(lams) == 1:
            return [ct.group_lasso(matrix, y, float(lams[0]), size)]
        return ct.group_lasso_path(matrix, y, lams, size)

    solutions = solve()  # the first call imports
    seconds = min(fastest(solve, timed(solve)[0]), timed(solve)[0])
    return seconds, worst_gap(task, [solution.coef for solution in solutions])


def time_peers(worker, file, name, task, cap):
    """Return {peer: seconds} for the peers that reach the gap in time."""
    peers = sorted(PEERS, key=lambda peer: peer != "Clarabel") if name in CONIC_FIRST else PEERS
    request = {"file": str(file), "size": task.size, "lams": task.lams.tolist(), "cap": cap}
    request["peers"] = peers if len(task.lams) == 1 else ["adelie", "celer"]
    print(json.dumps(request), file=worker.stdin, flush=True)
    return json.loads(worker.stdout.readline())


def comparison(times, seconds, cap):
    """Return the cells: best peer, its time, and the ratio to ours."""
    if not times:
        return "none", f"over {1e3 * cap:.0f}", f"over {cap / seconds:.0f}"
    peer = min(times, key=times.get)
    return peer, f"{1e3 * times[peer]:.4g}", f"{times[peer] / seconds:.1f}"


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", default=list(PROBLEMS))
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--peers-python", help="without it, only certify is timed")
    parser.add_argument("--cap", type=float, default=10, help="CPU seconds a run of a peer")
    parser.add_argument("--enough", type=float, default=25, help="or this multiple of our time")
    parser.add_argument("--rounds", type=int, default=3, help="turns each; the best time counts")
    arguments = parser.parse_args()
    with ExitStack() as stack:
        file, worker = Path(stack.enter_context(tempfile.TemporaryDirectory())) / "task.npz", None
        if arguments.peers_python:
            command = [arguments.peers_python, Path(__file__).with_name("solver_peers.py")]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            worker = stack.enter_context(subprocess.Popen(command, **pipes))
        print("| Problem | λ/λ_max | certify, ms | Its gap | Best peer | Peer, ms | Ratio |")
        print("|---|---|--:|--:|---|--:|--:|")
        for row in arguments.rows:
            name, _, chosen = row.partition(":")
            matrix, y, size = PROBLEMS[name](np.random.default_rng(arguments.seed))
            np.savez(file, matrix=matrix, y=y)
            for ratio in [chosen] if chosen else RATIOS + ["path"] * (name in PATH_PROBLEMS):
                shares = np.geomspace(1, 0.01, 100) if ratio == "path" else np.array([float(ratio)])
                task = Task(matrix, y, size, lam_max(matrix, y, size) * shares)
                seconds, times = np.inf, {}
                for _ in range(arguments.rounds):
                    own, gap = time_certify(task)
                    seconds = min(seconds, own)
                    cap = min(arguments.cap, max(LEAST_CAP_SECONDS, arguments.enough * seconds))
                    found = time_peers(worker, file, name, task, cap) if worker else {}
                    times |= {peer: min(t, times.get(peer, t)) for peer, t in found.items()}
                cells = comparison(times, seconds, cap) if worker else ("", "", "")
                ours = name, ratio, f"{1e3 * seconds:.4g}", f"{gap:.0e}"
                print("|", " | ".join(ours + cells), "|", flush=True)


if __name__ == "__main__":
    main()
