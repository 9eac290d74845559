"""Time `recover` beside the dense solver on the same problem, and on large problems alone.

    python benchmarks/recover.py --seed 1

The dense time is `group_lasso` on Γ formed beforehand, to the same gap at the same λ. `recover`
starts from a new operator. Its `raw` is that problem's minimiser; for `spikes` it also estimates
the noise, merges and refits.
"""

import argparse
import time
import tracemalloc
from collections.abc import Callable
from functools import partial

import numpy as np

import certify as ct

TAU, NOISE_SHARE = 0.9, 0.01
# The compared calls take turns, so that a slow spell of the machine hits them all.
ROUNDS = 5


def blur(samples: int, sigma_in_samples: float) -> ct.GaussianBlur:
    return ct.GaussianBlur(np.linspace(0, 1, samples), sigma_in_samples / samples)


def image(pixels: int) -> ct.Product:
    return ct.Product(blur(pixels, 1.5), blur(pixels, 1.5))


def volume() -> ct.Product:
    return ct.Product(blur(10, 1), blur(10, 1), ct.Laplace([0, 1]))


# An operator's maker, a grid (None for the default), and the number of spikes.
COMPARED = {
    "1-D, 1,024 samples": (partial(blur, 1024, 4), ct.Grid(0, 1, 4096), 60),
    "1-D, 4,096 samples": (partial(blur, 4096, 4), ct.Grid(0, 1, 8192), 120),
    "2-D, 32×32": (partial(image, 32), ct.Grid(0, 1, (64, 64)), 30),
    "2-D, 64×64": (partial(image, 64), ct.Grid(0, 1, (80, 80)), 60),
}
ALONE = {
    "the paper's 50×50×10": (volume, ct.Grid(0, 1, (50, 50, 10)), 3),
    "Fourier, fc = 10,000": (partial(ct.Fourier, 10_000), None, 50),
    "1-D, 100,000 samples": (partial(blur, 100_000, 4), None, 1000),
    "2-D, 256×256": (partial(image, 256), None, 100),
    "2-D, 512×512": (partial(image, 512), None, 400),
}


def simulate(operator: ct.Operator, count: int, rng: np.random.Generator):
    """Return random positive spikes and their noisy data. In 1-D, each has a slot of its own."""
    if operator.dimension == 1:
        positions = (np.arange(count) + rng.uniform(0.2, 0.8, count)) / count
    else:
        positions = rng.uniform(0.05, 0.95, (count, operator.dimension))
    truth = ct.Spikes(positions, rng.uniform(0.5, 1.5, count))
    clean = operator.measure(truth)
    noise = rng.normal(size=clean.shape)
    if operator.is_complex:
        noise = noise + 1j * rng.normal(size=clean.shape)
    return truth, clean + NOISE_SHARE * np.linalg.norm(clean) / np.linalg.norm(noise) * noise


def seconds_of(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def compare(name: str, rng: np.random.Generator) -> None:
    make, grid, count = COMPARED[name]
    _, y = simulate(make(), count, rng)
    dense = np.asfortranarray(ct.design(make(), grid, tau=TAU).toarray())
    width = 1 + grid.dimension
    lam_max = np.linalg.norm((y.ravel() @ dense).reshape(-1, width), axis=1).max()
    for ratio in (0.1, 0.01, 0.001):
        lam = ratio * lam_max
        calls = [
            partial(ct.group_lasso, dense, y.ravel(), lam, width),
            lambda lam=lam: ct.recover(make(), y, grid, lam=lam, tau=TAU).raw,
            lambda lam=lam: ct.recover(make(), y, grid, lam=lam, tau=TAU).spikes,
        ]
        plain, raw, whole = 1e3 * np.min([list(map(seconds_of, calls)) for _ in range(ROUNDS)], 0)
        print(
            f"| {name} | {ratio} | {plain:.0f} | {raw:.0f} | {whole:.0f} "
            f"| {plain / raw:.1f} | {plain / whole:.1f} |",
            flush=True,
        )


def alone(name: str, rng: np.random.Generator) -> None:
    make, grid, count = ALONE[name]
    truth, y = simulate(make(), count, rng)
    seconds = seconds_of(lambda: ct.recover(make(), y, grid))
    tracemalloc.start()
    result = ct.recover(make(), y, grid)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    radius = float(np.linalg.norm(result.grid.step))
    jaccard = ct.match(result.spikes, truth, radius, make().periods).jaccard
    print(f"| {name} | {count} | {seconds:.2f} | {peak / 2**20:.0f} | {jaccard:.3f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    ct.recover(image(16), simulate(image(16), 2, rng)[1])  # loads the modules

    print("| Problem | λ/λ_max | Dense, ms | `raw`, ms | `spikes`, ms ", end="")
    print("| Dense / `raw` | Dense / `spikes` |\n|" + "---|" * 7)
    for name in COMPARED:
        compare(name, rng)
    print("\n| Problem, λ chosen | Spikes | Seconds | Peak MB | Jaccard within a cell |")
    print("|" + "---|" * 5)
    for name in ALONE:
        alone(name, rng)


if __name__ == "__main__":
    main()
