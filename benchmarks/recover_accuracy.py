"""How often `recover`, with no λ and no noise level, returns exactly the true spikes.

    python benchmarks/recover_accuracy.py --seed 1 --trials 25

Spikes lie anywhere, at least one kernel width apart, with amplitudes of 0.5 to 2 and random signs
or phases. The noise has a deviation of 0.01. A trial is right if every spike pairs up within half
a width (1e-5 widths without noise).
"""

import argparse
import math

import numpy as np

import certify as ct

STD = 0.01


def blur(count: int, sigma: float) -> ct.GaussianBlur:
    return ct.GaussianBlur(np.linspace(0, 1, count), sigma)


def fourier_width(fc: int) -> float:
    return 1 / (2 * math.pi * math.sqrt(fc * (fc + 1) / 3))


# An operator, its kernel's width, and the number of spikes.
PROBLEMS = {
    "Blur, 100 samples": (blur(100, 0.03), 0.03 * math.sqrt(2), 5),
    "Fourier, fc = 20": (ct.Fourier(20), fourier_width(20), 5),
    "Fourier, fc = 20, crowded": (ct.Fourier(20), fourier_width(20), 12),
    "Blur, 32×32": (ct.Product(blur(32, 0.047), blur(32, 0.047)), 0.047 * math.sqrt(2), 12),
    "Fourier, 17×17": (ct.Product(ct.Fourier(8), ct.Fourier(8)), fourier_width(8), 5),
}


def draw(operator: ct.Operator, width: float, count: int, rng: np.random.Generator) -> ct.Spikes:
    points: list[np.ndarray] = []
    while len(points) < count:
        new = rng.random(operator.dimension)
        if all(np.linalg.norm((new - old + 0.5) % 1 - 0.5) > width for old in points):
            points.append(new)
    turns = rng.random(count)
    signs = np.exp(2j * np.pi * turns) if operator.is_complex else np.sign(turns - 0.5)
    return ct.Spikes(points, rng.uniform(0.5, 2, count) * signs)


def trial(operator: ct.Operator, width: float, count: int, method: str, rng) -> list[float]:
    truth = draw(operator, width, count, rng)
    y, noise = operator.measure(truth), STD * rng.normal(size=(2, *operator.shape))
    noise = noise[0] + 1j * noise[1] if operator.is_complex else noise[0]
    clean, noisy, empty = (ct.recover(operator, v, method=method) for v in (y, y + noise, noise))
    exact = ct.match(clean.spikes, truth, 1e-5 * width, operator.periods)
    near = ct.match(noisy.spikes, truth, width / 2, operator.periods)
    outcomes = [exact.jaccard == 1, near.jaccard == 1, len(near.missed) > 0, len(empty.spikes) > 0]
    return [*outcomes, noisy.misfit is not None, noisy.noise_std / STD]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--trials", type=int, default=25)
    parser.add_argument(
        "--method", choices=["sr-lasso", "lasso", "blasso", "cblasso"], default="sr-lasso"
    )
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    print("| Problem | Spikes | Right, no noise | Right, noisy | Any missed, noisy ", end="")
    print("| Alarms on pure noise | `misfit`, noisy | Median σ̂/σ |\n|" + "---|" * 8)
    for name, problem in PROBLEMS.items():
        results = np.array(
            [trial(*problem, arguments.method, rng) for _ in range(arguments.trials)]
        )
        shares = " | ".join(f"{share:.0%}" for share in results[:, :5].mean(axis=0))
        print(f"| {name} | {problem[2]} | {shares} | {np.median(results[:, 5]):.2f} |", flush=True)


if __name__ == "__main__":
    main()
