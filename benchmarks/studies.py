"""`check_many` beside a plain NumPy loop, and a 200×200 phase diagram with windows.

    python benchmarks/studies.py [--seed 1]

Both sides of the first table run on one thread. The diagram uses every core, as it does by default.
"""

import argparse
import os
import time

for library in ("OMP", "OPENBLAS", "MKL"):
    os.environ[f"{library}_NUM_THREADS"] = "1"

import numpy as np  # noqa: E402 (the thread counts are read at import)

import certify as ct  # noqa: E402

ROWS, SIDE, TAU, REPEATS = 20_000, 200, 0.9, 3
# The loop forms no certificate for two spikes in one cell.
LEAST_SEPARATION_IN_STEPS = 1.5


def kernel_loop(sigma, nodes, positions, amplitudes):
    """(IC) from κ, κ′ and κ″. The grid's Gram matrix is formed once, outside the loop."""
    t = (nodes[:, None] - nodes) / sigma
    blocks = np.exp(-(t**2) / 2) * np.array([[t**0, TAU * t], [-TAU * t, TAU**2 * (1 - t**2)]])
    gram = blocks.transpose(2, 0, 3, 1)
    values = np.empty(len(positions))
    for row, (x, a) in enumerate(zip(positions, amplitudes, strict=True)):
        cells = np.abs(x[:, None] - nodes).argmin(1)
        z = np.stack([a, a * (x - nodes[cells]) / (sigma * TAU)], axis=1)
        signs = (z / np.linalg.norm(z, axis=1, keepdims=True)).ravel()
        cross = gram[:, :, cells].reshape(len(nodes), 2, -1)
        u = np.linalg.pinv(cross[cells].reshape(len(signs), -1)) @ signs
        values[row] = np.delete(np.linalg.norm(cross @ u, axis=1), cells).max()
    return values


def sampled_loop(samples, sigma, nodes, positions, amplitudes):
    """(IC) from p0 = (Γ_I*)† sign(z*). Γ is formed once, outside the loop."""
    t = (samples[:, None] - nodes) / sigma
    atoms = np.exp(-(t**2) / 2)
    atoms /= np.linalg.norm(atoms, axis=0)
    slopes = atoms * t / sigma
    slopes -= atoms * (atoms * slopes).sum(0)
    speeds = np.linalg.norm(slopes, axis=0)
    gamma = np.stack([atoms, TAU * slopes / speeds], axis=-1)
    adjoint = np.ascontiguousarray(gamma.reshape(len(samples), -1).T)
    values = np.empty(len(positions))
    for row, (x, a) in enumerate(zip(positions, amplitudes, strict=True)):
        cells = np.abs(x[:, None] - nodes).argmin(1)
        z = np.stack([a, a * (x - nodes[cells]) * speeds[cells] / TAU], axis=1)
        signs = (z / np.linalg.norm(z, axis=1, keepdims=True)).ravel()
        p0 = np.linalg.pinv(gamma[:, cells].reshape(len(samples), -1).T) @ signs
        values[row] = np.delete(np.linalg.norm((adjoint @ p0).reshape(-1, 2), axis=1), cells).max()
    return values


def fastest(function, *arguments, **options):
    """Return the least seconds of a few calls, and the answer."""
    seconds = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        answer = function(*arguments, **options)
        seconds.append(time.perf_counter() - start)
    return min(seconds), answer


def ic_row(rng, operator, grid, loop, *parameters):
    (start,), (stop,), (h,) = grid.start, grid.stop, grid.step
    first = rng.uniform(start + 3 * h, (start + stop) / 2, ROWS)
    positions = np.c_[first, first + h * rng.uniform(LEAST_SEPARATION_IN_STEPS, 8, ROWS)]
    amplitudes = rng.uniform(0.5, 2, (ROWS, 2)) * rng.choice([-1, 1], (ROWS, 2))
    plain, expected = fastest(loop, *parameters, grid.points, positions, amplitudes)
    ours, found = fastest(
        ct.check_many, operator, positions, amplitudes, grid, tau=TAU, windows=False
    )
    apart = np.abs(found.ic_value / expected - 1).max()
    print(
        f"| {operator!r} | {grid.size} | {plain:.3f} | {ours:.4f} | "
        f"{plain / ours:.1f} | {apart:.0e} |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    kernel, grid, samples = ct.GaussianKernel(0.07), ct.Grid(0, 1.96, 29), np.linspace(0, 1, 64)

    print(
        f"| (IC), {ROWS:,} pairs | Cells | Loop, s | `check_many`, s | Ratio | Largest difference |"
    )
    print("|---|---|---|---|---|---|")
    ic_row(rng, kernel, grid, kernel_loop, 0.07)
    ic_row(rng, ct.GaussianBlur(samples, 0.03), ct.Grid(0, 1, 30), sampled_loop, samples, 0.03)

    print(f"\n| {SIDE}×{SIDE} diagram with windows | Seconds | Recoverable | Undecided |")
    print("|---|---|---|---|")
    separation = np.linspace(0.05, 0.5, SIDE) + rng.uniform(0, 0.002)
    for name, values in (
        ("shift", np.linspace(-0.49, 0.49, SIDE)),
        ("tau", np.linspace(0.5, 1.3, SIDE)),
    ):
        start = time.perf_counter()
        found = ct.phase_diagram(kernel, grid, separation=separation, **{"tau": TAU, name: values})
        seconds, undecided = time.perf_counter() - start, np.count_nonzero(~found.decided)
        share = found.recoverable.mean()
        print(f"| separation × {name} | {seconds:.1f} | {share:.1%} | {undecided} |")


if __name__ == "__main__":
    main()
