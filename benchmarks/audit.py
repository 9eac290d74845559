"""Hunt for wrong verdicts: random problems against 120-digit arithmetic and the full solver.

    python -m benchmarks.audit --count 20000 --seed 0

The problems cover every method on a grid, one to three dimensions, units from 1e-9 to 1e9,
clusters, fine grids, ties, wrap-around and amplitude ratios of 1e6.
"""

import argparse
import sys
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import numpy as np
from threadpoolctl import threadpool_limits

import certify as ct
from benchmarks import reference
from benchmarks.reference import exact

KINDS = {
    "gaussian": 0.2,
    "cauchy": 0.18,
    "fourier": 0.2,
    "band": 0.14,
    "blur": 0.2,
    "laplace": 0.08,
}
# The solver's support is believed where its optimality residual is this far below any slack.
SOLVER_RESOLUTION = 1e-3


@dataclass
class Axis:
    operator: object
    products: object
    start: float
    stop: float
    count: int
    periodic: bool = False

    @property
    def points(self):
        step = (exact(self.stop) - exact(self.start)) / (self.count - (not self.periodic))
        return [exact(self.start) + i * step for i in range(self.count)]


def random_axis(rng, count):
    kind = rng.choice(list(KINDS), p=list(KINDS.values()))
    unit = 10.0 ** rng.choice([0, 0, rng.uniform(-9, 9)])
    fineness = rng.choice([1, 10 ** rng.uniform(-3, 0)], p=[0.93, 0.07])
    if kind in ("fourier", "band"):
        fc = int(rng.integers(1, 3) if rng.random() < 0.03 else rng.integers(3, 4 + count // 4))
        band = np.arange(-fc, fc + 1) + (kind == "band") * int(rng.integers(-40, 40))
        operator = ct.Fourier(fc) if kind == "fourier" else ct.Fourier(frequencies=band)
        return Axis(operator, reference.fourier(band), 0.0, fineness, count, fineness == 1)
    if kind == "laplace":
        samples = np.linspace(0, 8, rng.integers(5, 12)) / unit
        stop = (0.2 + 3 * fineness) * unit
        return Axis(ct.Laplace(samples), reference.laplace(samples), 0.2 * unit, stop, count)
    span = count * rng.uniform(0.25, 1.3) * unit
    start = rng.uniform(-1, 1) * span
    if kind == "blur":
        samples = start + np.linspace(0, span, count)
        operator, products = ct.GaussianBlur(samples, unit), reference.gaussian_blur(samples, unit)
    elif kind == "gaussian":
        operator, products = ct.GaussianKernel(unit), reference.gaussian_kernel(unit)
    else:
        operator, products = ct.CauchyKernel(unit), reference.cauchy_kernel(unit)
    return Axis(operator, products, start, start + span * fineness, count)


@dataclass
class Problem:
    axes: list
    spikes: ct.Spikes
    method: str
    taus: np.ndarray

    @property
    def operator(self):
        operators = [axis.operator for axis in self.axes]
        return operators[0] if len(operators) == 1 else ct.Product(*operators)

    @property
    def grid(self):
        fields = [(axis.start, axis.stop, axis.count, axis.periodic) for axis in self.axes]
        return ct.Grid(*zip(*fields, strict=True))

    def check(self, **options):
        options = {"method": self.method, "tau": self.taus, **options}
        return ct.check(self.operator, self.spikes, self.grid, **options)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    dimension = rng.choice([1, 2, 3], p=[0.92, 0.07, 0.01])
    counts = rng.integers(*{1: (8, 28), 2: (4, 8), 3: (3, 5)}[dimension], dimension)
    axes = [random_axis(rng, int(count)) for count in counts]
    method = rng.choice(["sr-lasso", "sr-lasso", "lasso", "cbp"][: 4 if dimension == 1 else 3])
    taus = rng.choice([1.0, 0.8, rng.uniform(0.3, 1.3)], dimension)
    size = int(rng.choice([1, 2, 3, 4], p=[0.25, 0.5, 0.2, 0.05]))
    cells = rng.choice(counts.prod(), size, replace=False)
    if rng.random() < 0.2:  # a cluster, which may wrap around
        cells = (cells[0] + np.cumsum(rng.integers(1, 3, size))) % counts.prod()
    shifts = rng.uniform(-0.5, 0.5, (size, dimension)) * rng.choice(
        [1, 0.4, 1e-3, 0], p=[0.35, 0.45, 0.05, 0.15]
    )
    if rng.random() < 0.06:
        shifts[0, 0] = 0.5
    amplitudes = rng.uniform(0.5, 2, size) * 10.0 ** rng.choice([0, 0, rng.uniform(-9, 9)])
    amplitudes[0] *= rng.choice([1, 10 ** rng.uniform(-6, 0), 1e-6], p=[0.85, 0.1, 0.05])
    if method != "cbp":
        phases = [1, rng.choice([-1, 1], size), np.exp(2j * np.pi * rng.random(size))]
        amplitudes = amplitudes * phases[rng.integers(3)]
    problem = Problem(axes, None, str(method), taus)
    grid = problem.grid
    problem.spikes = ct.Spikes(grid.at(cells) + shifts * grid.step, amplitudes)
    return problem


def reference_margin(problem, report):
    """Return the margin of (IC) from the plain implementation, on the report's choice of ties."""
    points = [axis.points for axis in problem.axes]
    steps = [axis[1] - axis[0] for axis in points]
    cells = list(zip(*np.unravel_index(report.support, problem.grid.count), strict=True))
    shifts = []
    for x, cell in zip(problem.spikes.points, cells, strict=True):
        shifts.append([])
        for k, axis in enumerate(problem.axes):
            t = exact(x[k]) - points[k][cell[k]]
            t = (t - round(t) * bool(axis.operator.periods[0])) / steps[k]
            assert abs(t) < 0.5 + 1e-9, "a spike is not in the cell reported"
            half = round(2 * t) / 2
            shifts[-1].append((half if abs(t - half) < 1e-10 else t) * steps[k])
    products, amplitudes = [axis.products for axis in problem.axes], problem.spikes.amplitudes
    return reference.ic_margin(
        products, points, cells, shifts, amplitudes, problem.method, problem.taus, steps[0]
    )


def solver_verdict(report, lam, noise=0.0):
    """Say whether the full solver's support is right, or None if it is too close to tell."""
    with warnings.catch_warnings(action="ignore", category=ct.ConvergenceWarning):
        solution = report.solve(lam, noise=noise)
    shape = (-1, 1) if report.method == "cbp" else (report.grid.size, -1)  # one group a row
    sizes = np.linalg.norm(solution.coef.reshape(shape), axis=1) / lam
    correlations = solution.correlations.reshape(shape) / lam
    scores = correlations.max(1) if report.method == "cbp" else np.linalg.norm(correlations, axis=1)
    slack = np.where(sizes > 0, sizes * report.nullspace.margin**2, 1 - scores).min()
    if max(solution.optimality, 1e-14 * report.lam_max / lam) > SOLVER_RESOLUTION * slack:
        return None
    return set(solution.support) == set(report.support)


def audit(seed):
    """Return what was tested on one random problem, and every disagreement."""
    problem = random_problem(seed)
    report = problem.check()
    tally, faults = Counter(problems=1), []
    tally[
        {True: "recoverable", False: "not recoverable", None: "undecided"}[report.recoverable]
    ] = 1
    tally["confirmed"] = report.confirmed is True
    tally["needed more than float64"] = report.bits > 53
    if report.confirmed is False:
        faults.append("the solver contradicts the report")
    if len(set(report.support)) < len(report.support):
        return tally, faults

    margin = reference_margin(problem, report)
    tally["(IC) undecided"] = report.ic.holds is None
    if margin is not None and report.ic.holds is not None:
        tally["(IC) compared"] = 1
        if report.ic.holds != (margin > 0) or abs(report.ic.margin / margin - 1) > 1e-6:
            faults.append(f"(IC) margin {report.ic.margin:.9g}, reference {float(margin):.9g}")

    if report.recoverable is None or not report.lam_max:
        return tally, faults
    rng = np.random.default_rng(seed)
    trials = [(lam, 0.0) for lam in report.lam_max * rng.uniform(0.05, 1, 4) ** [1, 1, 2, 4]]
    for low, high in report.windows:
        for edge in (low, high):
            step = 1e-3 * min(high - low, edge or high)
            trials += [(lam, 0.0) for lam in (edge - step, edge + step) if lam > 0]
    if report.breaking_noise:
        trials += [
            (report.lam, 0.999 * report.noise_radius),
            (report.lam, report.breaking_noise * 1.0001),
        ]
        if report.breaking_noise < report.noise_radius:
            faults.append("a noise inside the radius breaks the support")
    for lam, noise in trials:
        predicted = any(low < lam < high for low, high in report.windows)
        predicted &= noise <= report.noise_radius
        found = solver_verdict(report, lam, noise)
        tally["solver runs compared"] += found is not None
        if found is not None and found != predicted:
            faults.append(f"at λ = {lam:.9g}, noise {noise:.4g}, predicted {predicted}")
    return tally, faults


def guarded_audit(seed):
    with threadpool_limits(1):
        try:
            return audit(seed)
        except Exception as error:  # a crash is a finding too
            return Counter(problems=1), [repr(error)]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--count", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0, help="the first problem's seed")
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    seeds, total = range(options.seed, options.seed + options.count), Counter(disagreements=0)
    with ProcessPoolExecutor(options.workers) as pool:
        for seed, (tally, faults) in zip(
            seeds, pool.map(guarded_audit, seeds, chunksize=20), strict=True
        ):
            total.update(tally, disagreements=len(faults))
            for fault in faults:
                print(f"seed {seed}: {fault}", flush=True)
    print("| Outcome | Count |\n|---|---|")
    print("\n".join(f"| {name} | {count:,} |" for name, count in sorted(total.items())))
    sys.exit(total["disagreements"] > 0)


if __name__ == "__main__":
    main()
