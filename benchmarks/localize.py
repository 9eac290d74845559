"""Time `localize` on simulated frames of several sizes, with its accuracy and peak memory.

    python benchmarks/localize.py --seed 1 [--tubulin FOLDER]

FOLDER holds `frame.tif` and `truth.csv`, ThunderSTORM's test frame `tubulins1_00020`.
"""

import argparse
import resource
import time
from pathlib import Path

import numpy as np
import tifffile

import certify as ct

SIGMA, BACKGROUND, GAIN, OFFSET, READ_NOISE = 1.1, 20, 2.0, 100, 1.5
PHOTONS = (500, 3000)
# Frames, their side, and the emitters in each; by rising memory, as the peak never falls.
CASES = [(1, 256, 50), (1, 128, 300), (500, 32, 0), (500, 32, 1), (1, 2048, 5000)]


def simulate(side: int, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return a frame with a tilted background, and its emitters' positions."""
    positions = rng.uniform(0, side - 1, (count, 2))
    rows, columns = (
        np.exp(-((np.arange(side) - x[:, None]) ** 2) / (2 * SIGMA**2)) for x in positions.T
    )
    mean = rows.T * rng.uniform(*PHOTONS, count) @ columns / (2 * np.pi * SIGMA**2)
    mean += BACKGROUND * np.linspace(0.5, 1.5, side)
    counts = OFFSET + GAIN * (rng.poisson(mean) + READ_NOISE * rng.normal(size=mean.shape))
    return np.rint(counts).astype(np.uint16), positions


def report(name: str, frames: np.ndarray, truths: list[np.ndarray], sigma: float) -> None:
    start = time.perf_counter()
    result = ct.localize(frames, sigma, progress=False)
    seconds = time.perf_counter() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    found = [result.spikes.points[result.frames == k] for k in range(len(truths))]
    distances = np.concatenate(
        [
            ct.match(ct.Spikes(f), ct.Spikes(t), 1).distances
            for f, t in zip(found, truths, strict=True)
        ]
    )
    spurious, missed = (sum(map(len, points)) - len(distances) for points in (found, truths))
    rmse = f"{np.sqrt(np.mean(distances**2)):.3f}" if len(distances) else ""
    print(
        f"| {name} | {len(distances):,} | {missed} | {spurious} | {rmse} | {seconds:.2f} "
        f"| {megabytes:.0f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tubulin", type=Path)
    options = parser.parse_args()
    rng = np.random.default_rng(options.seed)
    ct.localize(simulate(32, 1, rng)[0], SIGMA)  # imports are not timed
    print("| Frames | Found | Missed | Spurious | RMSE, px | Seconds | Peak MB |")
    print("|---|---|---|---|---|---|---|")
    if options.tubulin:
        truth = np.loadtxt(options.tubulin / "truth.csv", delimiter=",", skiprows=1)
        frame = tifffile.imread(options.tubulin / "frame.tif")
        report("tubulin", frame, [truth[:, [3, 2]] / 150 - 0.5], 0.84)
    for length, side, count in CASES:
        frames, truths = zip(*(simulate(side, count, rng) for _ in range(length)), strict=True)
        name = f"{length} of {side}×{side}, with {count:,} in each"
        report(name, np.array(frames), list(truths), SIGMA)


if __name__ == "__main__":
    main()
