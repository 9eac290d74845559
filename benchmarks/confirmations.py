"""How often the full solver confirms `check`, on ordinary problems and with all four methods.

    python -m benchmarks.confirmations --count 2000 --seed 0

The problems are the audit's, less those whose grid is finer than a twentieth of the kernel's width
or whose amplitudes differ a thousandfold: there margins fall below what float64 can confirm.
"""

import argparse
import itertools
from collections import Counter, defaultdict

import numpy as np

import certify as ct
from benchmarks.audit import random_problem
from benchmarks.reference import UnitAxis, exact

FINEST_STEP, WIDEST_RATIO, BLASSO_SHARE = 0.05, 1e3, 4


def is_ordinary(problem):
    sizes = np.abs(problem.spikes.amplitudes)
    steps = (
        step * UnitAxis(axis.products).local(exact((axis.start + axis.stop) / 2))[2]
        for axis, step in zip(problem.axes, problem.grid.step, strict=True)
    )
    return min(steps) >= FINEST_STEP and sizes.max() <= WIDEST_RATIO * sizes.min()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=2000)
    parser.add_argument("--seed", type=int, default=0, help="the first problem's seed")
    options = parser.parse_args()
    tallies = defaultdict(Counter)
    for seed in itertools.count(options.seed):
        if tallies["all"].total() == options.count:
            break
        if not is_ordinary(problem := random_problem(seed)):
            continue
        method = problem.method if seed % BLASSO_SHARE else "blasso"
        try:
            confirmed = problem.check(method=method).confirmed
        except ct.InputError:  # two spikes of a cluster coincide, or one is outside the span
            continue
        tallies[method][confirmed] += 1
        tallies["all"][confirmed] += 1
        if confirmed is False:
            print(f"contradicted: seed {seed}", flush=True)
    print("| Method | Problems | Confirmed | Beyond the solver | Contradicted |")
    print("|---|--:|--:|--:|--:|")
    for method, tally in sorted(tallies.items()):
        print(
            f"| {method} | {tally.total():,} | {tally[True]:,} | {tally[None]} | {tally[False]} |"
        )


if __name__ == "__main__":
    main()
