"""Time CBLasso against the dual semidefinite programme, and measure its calibration.

Run from the checkout: python -m benchmarks.off_grid [--seed N] [--trials N]
"""

import argparse
import time

import numpy as np

import certify as ct
from theory_checks import sdp

TOL = 1e-9


def timed(call, repeats):
    """Return the result of `call` and its median time in seconds."""
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
    return result, float(np.median(times))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=1000)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)

    def noisy(operator, spikes):
        noise = rng.normal(size=(*operator.shape, 2)) @ [1, 1j]
        return operator.measure(spikes) + noise / np.sqrt(2)

    def cblasso(operator, y):
        return ct.recover(operator, y, method="cblasso", tol=TOL)

    def row(what, value):
        print(f"| {what} | {value} |", flush=True)

    print("| Measure | Value |\n|---|---|")
    operator, demo = ct.Fourier(80), ct.Spikes([0.5 - 3 / 80, 0.5, 0.5 + 6 / 80], [1, 1, -1])
    y = noisy(operator, demo)
    ours, fast = timed(lambda: cblasso(operator, y), 51)
    theirs, slow = timed(lambda: sdp.solve(y, ours.lam, tol=TOL), 1)
    row("fc = 80, three spikes: `recover`, with its λ and refit", f"{1e3 * fast:.2f} ms")
    row("The same by the SDP with SCS", f"{slow:.1f} s, or {slow / fast:,.0f}×")
    apart = np.abs(ours.raw.positions[:, None] - theirs.positions).min(1).max()
    row("Largest difference in position", f"{apart:.1e}")

    large = ct.Fourier(100_000)
    data = noisy(large, ct.Spikes(rng.random(50), np.exp(2j * np.pi * rng.random(50))))
    result, seconds = timed(lambda: cblasso(large, data), 5)
    row("fc = 100,000, 50 spikes", f"{seconds:.3f} s, {len(result.spikes)} found")

    nothing = ct.Spikes([], [])
    found = [len(cblasso(operator, noisy(operator, nothing)).spikes) for _ in range(options.trials)]
    row(f"False alarms in {options.trials:,} noises, 5% asked", f"{np.mean(np.sign(found)):.1%}")
    stds = [cblasso(operator, noisy(operator, demo)).noise_std for _ in range(100)]
    row("Median `noise_std` over the truth, 100 trials", f"{np.median(stds) * np.sqrt(2):.3f}")


if __name__ == "__main__":
    main()
