"""Rerun Figures 7 to 11 of Poon and Peyré's "Super-resolved Lasso" on the `raw` estimates.

    python benchmarks/comparisons.py --seed 0 --figures docs/figures

Data are noiseless, and the error is `mmd`. The settings are listed in docs/comparisons.md.
"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import certify as ct

NAMES = {"sr-lasso": "SR-Lasso", "lasso": "Lasso", "cbp": "C-BP"}
SIGNALS = 10
TAUS = np.round(np.arange(0, 1.51, 0.1), 1)


def table(title: str, header: list[str], rows: Iterable[list]) -> None:
    print(f"\n{title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        cells = (f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row)
        print(f"| {' | '.join(cells)} |", flush=True)


def off_grid(grid: ct.Grid, cells, shift, amplitudes) -> ct.Spikes:
    """Return spikes `shift` steps from the grid points with these indices, one row a spike."""
    indices = np.reshape(cells, (-1, grid.dimension))
    return ct.Spikes(grid.start + (indices + shift) * grid.step, amplitudes)


def random_cells(rng: np.random.Generator, grid: ct.Grid, count: int, apart: float) -> np.ndarray:
    """Return inner grid points at least `apart` from each other in the first two axes."""
    while True:
        cells = rng.integers(1, np.array(grid.count) - 1, (count, grid.dimension))
        offsets = np.abs(cells[:, None] - cells) * grid.step
        offsets = np.where(grid.periodic, np.minimum(offsets, 1 - offsets), offsets)
        if np.linalg.norm(offsets[..., :2], axis=-1)[np.triu_indices(count, 1)].min() >= apart:
            return cells


def sweep(operator, grid, truths, methods, lams) -> dict[str, np.ndarray]:
    """Return, by method, the mean error and the mean number of raw spikes at each λ."""
    results = {}
    for method in methods:
        outcomes = np.zeros((len(truths), len(lams), 2))
        for i, j in np.ndindex(outcomes.shape[:2]):
            raw = ct.recover(operator, truths[i], grid, method=method, lam=lams[j]).raw
            outcomes[i, j] = ct.mmd(raw, truths[i]), len(raw)
        results[method] = outcomes.mean(axis=0)
    return results


def show_sweep(ax, label: str, lams, results) -> list[list]:
    """Draw the errors against λ, and return each method's row at its best λ."""
    rows = []
    for method, outcomes in results.items():
        ax.loglog(lams, outcomes[:, 0], label=NAMES[method])
        best = outcomes[:, 0].argmin()
        rows.append([label, NAMES[method], lams[best], *outcomes[best], *outcomes[-1]])
    ax.set(xlabel="λ", ylabel="mean MMD error", title=label)
    return rows


SWEEP_HEADER = ["Setting", "Method", "Best λ", "Error", "Spikes", "Error at top λ", "Spikes"]


def figure_7(axes, rng) -> None:
    operator, grid, rows = ct.Fourier(4), ct.Grid(0, 1, 20, periodic=True), []
    for ax, lam in zip(axes, (0.1, 0.01), strict=True):
        for shift in (0.0, 0.1, 0.2, 0.3):
            truth = off_grid(grid, [8, 14], shift, [2, 3])
            raws = [ct.recover(operator, truth, grid, lam=lam, tau=tau).raw for tau in TAUS]
            errors = np.array([ct.mmd(raw, truth) for raw in raws])
            ax.semilogy(TAUS, errors, label=f"shift {shift:g}h")
            best = errors.argmin()
            rows.append([lam, f"{shift:g}h", TAUS[best], errors[best], errors[0], errors[10]])
        ax.set(xlabel="τ", ylabel="MMD error", title=f"λ = {lam}")
    table("Figure 7", ["λ", "Shift", "Best τ", "Error", "At τ = 0", "At τ = 1"], rows)


def figure_8(axes, rng) -> None:
    operator, counts, rows = ct.GaussianBlur(np.linspace(0, 1, 20), 0.1), range(10, 62, 2), {}
    for method in ("sr-lasso", "cbp"):
        margins, sizes = [], []
        for count in counts:
            grid = ct.Grid(0, 1, count)
            truth = off_grid(grid, [4 * count // 10, 7 * count // 10], 0.2, [2, 3])
            report = ct.check(operator, truth, grid, method=method)
            margins.append(report.ic.margin)
            sizes.append(len(ct.recover(operator, truth, grid, method=method, lam=0.5).raw))
            if count in (10, 16, 18, 20, 30, 40, 60):
                verdict = "yes" if report.recoverable else "no"
                rows.setdefault(count, [count]).extend([margins[-1], verdict, sizes[-1]])
        axes[0].plot(counts, margins, label=NAMES[method])
        axes[1].plot(counts, sizes)
    axes[0].axhline(0, color="black", linewidth=0.5, linestyle="-")
    axes[0].set_yscale("symlog", linthresh=1e-5)
    axes[0].set(xlabel="grid points N", ylabel="margin of (IC)")
    axes[1].set(xlabel="grid points N", ylabel="raw spikes at λ = 0.5", yticks=[2, 3, 4])
    columns = [[f"{name} margin", "Recoverable", "Spikes"] for name in ("SR-Lasso", "C-BP")]
    table("Figure 8", ["N", *columns[0], *columns[1]], rows.values())


def figure_9(axes, rng) -> None:
    operator, lams = ct.GaussianBlur(np.linspace(0, 1, 50), 0.05), np.geomspace(0.001, 0.2, 6)
    rows = []
    for ax, count in zip(axes, (20, 30, 40), strict=True):
        grid = ct.Grid(0, 1, count)
        truths = [
            off_grid(grid, random_cells(rng, grid, 4, 0.2), 0.2, rng.uniform(2, 3, 4))
            for _ in range(SIGNALS)
        ]
        rows += show_sweep(ax, f"N = {count}", lams, sweep(operator, grid, truths, NAMES, lams))
    table("Figure 9", SWEEP_HEADER, rows)


def figures_10_and_11(axes, rng) -> None:
    methods, blur = ("sr-lasso", "lasso"), ct.GaussianBlur(np.linspace(0, 1, 10), 0.1)
    torus, grid = ct.Product(ct.Fourier(8), ct.Fourier(8)), ct.Grid(0, 1, (25, 25), periodic=True)
    amplitudes = rng.uniform(2, 3, (5, 3)) * np.exp(2j * np.pi * rng.random((5, 3)))
    truths = [off_grid(grid, random_cells(rng, grid, 3, 0.2), 0.2, a) for a in amplitudes]
    lams = np.geomspace(0.01, 10, 7)
    rows = show_sweep(axes[0], "2-D Fourier", lams, sweep(torus, grid, truths, methods, lams))

    volume, grid = ct.Product(blur, blur, ct.Laplace([0, 1])), ct.Grid(0, 1, (50, 50, 10))
    amplitudes = rng.uniform(2, 3, (3, 3))
    truths = [off_grid(grid, random_cells(rng, grid, 3, 0.3), 0.1, a) for a in amplitudes]
    lams = np.geomspace(0.003, 0.3, 5)
    rows += show_sweep(axes[1], "3-D Laplace", lams, sweep(volume, grid, truths, methods, lams))
    table("Figures 10 and 11", SWEEP_HEADER, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--figures", type=Path, help="a folder for the pictures")
    arguments = parser.parse_args()
    plt.rcParams.update(ct.plot_style())
    parts = {
        "7": (figure_7, 2),
        "8": (figure_8, 2),
        "9": (figure_9, 3),
        "10": (figures_10_and_11, 2),
    }
    for name, (draw, panels) in parts.items():
        figure, axes = plt.subplots(1, panels, figsize=(8, 3.1))
        draw(axes, np.random.default_rng(arguments.seed))
        figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4)
        if arguments.figures:
            figure.savefig(arguments.figures / f"comparison_{name}.png", dpi=80)


if __name__ == "__main__":
    main()
