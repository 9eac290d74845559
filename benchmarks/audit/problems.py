"""Random problems: every operator and method, one to three dimensions, and units from 1e-9 to 1e9.

They have clusters, fine grids, ties, wrap-around and amplitude ratios of 1e6.
"""

from dataclasses import dataclass

import numpy as np

import certify as ct
from benchmarks.audit import atoms

METHODS = {"sr-lasso": 0.4, "lasso": 0.18, "cbp": 0.17, "blasso": 0.25}
KERNELS = (
    "2/(exp(x/s) + exp(-x/s))",
    "3*exp(-(x/s)^2/2)*cos(x/s)",
    "1/sqrt(1 + (x/s)^2)",
    "(15 + 15*abs(x/s) + 6*(x/s)^2 + abs(x/s)^3)*exp(-abs(x/s))",
)
PERIODIC_KERNELS = ("exp(6*(cos(2*pi*x/p) - 1))", "1/(9 - 8*cos(2*pi*x/p))")
ATOMS = ("1/(1 + ((t - x)/s)^2)", "(2 + sin(x/s))*exp(-((t - x)/s)^2/4)")
COMPLEX_ATOMS = ("1/(1 + I*(t - x)/s)", "exp((I - 1)*((t - x)/s)^2/4 + I*x/s)")
ATOMS_OF_TWO = ("exp(-((t - x)/(s*y))^2/2)", "exp(-((t - x)/s)^2/4 + I*y*t/s)")


@dataclass
class Factor:
    """An operator, its twin in the reference, and (start, stop, whole turn?) along each axis."""

    operator: ct.Operator
    twin: object
    spans: list
    needs_grid: bool = False


def line(rng, count, unit):
    span = count * rng.uniform(0.25, 1.3) * unit
    start = rng.uniform(-1, 1) * span
    return start, start + span, False


def cutoff(rng, count):
    return int(rng.integers(1, 3) if rng.random() < 0.03 else rng.integers(3, 4 + count // 4))


def gaussian_kernel(rng, count, unit):
    twin = atoms.Kernel("exp(-(x/s)^2/2)", s=unit)
    return Factor(ct.GaussianKernel(unit), twin, [line(rng, count, unit)])


def cauchy_kernel(rng, count, unit):
    twin = atoms.Kernel("1/(1 + (x/s)^2)", s=unit)
    return Factor(ct.CauchyKernel(unit), twin, [line(rng, count, unit)])


def sinc_kernel(rng, count, unit):
    twin = atoms.Kernel("sin(2*pi*f*x)/(2*pi*f*x)", f=0.25 / unit)
    return Factor(ct.SincKernel(0.25 / unit), twin, [line(rng, count, unit)])


def dirichlet_or_fejer_kernel(rng, count, unit):
    kinds = {1: ct.DirichletKernel, 2: ct.FejerKernel, 4: ct.SquaredFejerKernel}
    power = int(rng.choice(list(kinds)))
    fc = max(cutoff(rng, count), power // 2)
    twin = atoms.Kernel(f"(sin(pi*n*x)/(n*sin(pi*x)))^{power}", n=2 * fc // power + 1, p=1)
    return Factor(kinds[power](fc), twin, [(0.0, 1.0, True)])


def kernel_formula(rng, count, unit):
    formula = str(rng.choice(KERNELS))
    operator = ct.Kernel(formula, {"s": unit})
    return Factor(operator, atoms.Kernel(formula, s=unit), [line(rng, count, unit)])


def periodic_kernel_formula(rng, count, unit):
    formula = str(rng.choice(PERIODIC_KERNELS))
    operator = ct.Kernel(formula, {"p": unit}, period=unit)
    return Factor(operator, atoms.Kernel(formula, p=unit), [(-unit / 2, unit / 2, True)])


def fourier(rng, count, unit):
    fc = cutoff(rng, count)
    twin = atoms.Atoms("exp(-2*pi*I*k*x)", k=np.arange(-fc, fc + 1))
    return Factor(ct.Fourier(fc), twin, [(0.0, 1.0, True)])


def fourier_band(rng, count, unit):
    fc = cutoff(rng, count)
    band = np.arange(-fc, fc + 1) + int(rng.integers(-40, 40))
    twin = atoms.Atoms("exp(-2*pi*I*k*x)", k=band)
    return Factor(ct.Fourier(frequencies=band), twin, [(0.0, 1.0, True)])


def fourier_irregular(rng, count, unit):
    band = rng.uniform(-0.2, 0.4, rng.integers(8, 16)) / unit
    twin = atoms.Atoms("exp(-2*pi*I*k*x)", k=band)
    return Factor(ct.Fourier(frequencies=band), twin, [line(rng, count, unit)], needs_grid=True)


def lines(rng, count, unit):
    samples, sign = 2 * cutoff(rng, count) + int(rng.integers(2)), int(rng.choice([-1, 1]))
    start = rng.choice([0, rng.uniform(0, 5)]) / unit
    constants = {"j": np.arange(samples), "r": unit, "c": sign, "b": start}
    twin = atoms.Atoms("exp(c*2*pi*I*x*(b + j/r))", **constants)
    span = (-unit / 2, unit / 2, True) if start == 0 else (-0.45 * unit, 0.45 * unit, False)
    return Factor(ct.Lines(samples, unit, sign=sign, start=start), twin, [span])


def gaussian_blur(rng, count, unit):
    span = line(rng, count, unit)
    samples = np.linspace(*span[:2], count)
    if rng.random() < 0.2:  # uneven, and in no order
        samples = rng.permutation(samples + rng.uniform(-0.3, 0.3, count) * unit)
    twin = atoms.Atoms("exp(-((t - x)/s)^2/2)", t=samples, s=unit)
    return Factor(ct.GaussianBlur(samples, unit), twin, [span])


def laplace(rng, count, unit):
    samples = np.linspace(0, 8, rng.integers(5, 12)) / unit
    twin = atoms.Atoms("exp(-t*x)", t=samples)
    return Factor(ct.Laplace(samples), twin, [(0.2 * unit, 3.2 * unit, False)])


def real_atoms(rng, count, unit, formulas=ATOMS):
    formula, span = str(rng.choice(formulas)), line(rng, count, unit)
    samples = np.linspace(*span[:2], count)
    operator = ct.Atoms(formula, samples, parameters={"s": unit}, extent=span[:2])
    return Factor(operator, atoms.Atoms(formula, t=samples, s=unit), [span])


def complex_atoms(rng, count, unit):
    return real_atoms(rng, count, unit, COMPLEX_ATOMS)


def measured_psf(rng, count, unit, dimension=1):
    offsets = np.indices([11] * dimension).T - rng.uniform(4.5, 5.5, dimension)
    skewed = (offsets / rng.uniform(1, 1.6, dimension)) + 0.3 * offsets[..., :1]
    values = np.exp(-(skewed**2).sum(-1) / 2) * (1 + 0.3 * np.tanh(offsets[..., 0]))
    length = max(6, int(count * rng.uniform(0.5, 1.3)))
    psf = ct.MeasuredPSF(values, unit, shape=length, background=0)
    return Factor(psf, atoms.Spline(psf), [(0.0, (length - 1) * unit, False)] * dimension)


def measured_psf_2d(rng, count, unit):
    return measured_psf(rng, count, unit, dimension=2)


def atoms_of_two_variables(rng, count, unit):
    formula, span = str(rng.choice(ATOMS_OF_TWO)), line(rng, count, unit)
    samples, spans = np.linspace(span[0] - unit, span[1] + unit, 16), [span, (0.8, 3.0, False)]
    extent = [ends[:2] for ends in spans]
    operator = ct.Atoms(formula, samples, ("x", "y"), parameters={"s": unit}, extent=extent)
    return Factor(operator, atoms.Atoms(formula, "xy", t=samples, s=unit), spans)


def fourier_2d(rng, count, unit):
    band = rng.permutation(np.indices((5, 5)).reshape(2, -1).T)[:16] - rng.integers(0, 4, 2)
    twin = atoms.Atoms("exp(-2*pi*I*(j*x + k*y))", "xy", j=band[:, 0], k=band[:, 1])
    return Factor(ct.Fourier(frequencies=band), twin, [(0.0, 1.0, True)] * 2)


def damped_lines(rng, count, unit):
    samples = int(rng.integers(8, 14))
    twin = atoms.Atoms("exp((2*pi*I*x - y)*j/r)", "xy", j=np.arange(samples), r=unit)
    spans = [(-unit / 2, unit / 2, True), (0.0, unit / 2, False)]
    return Factor(ct.DampedLines(samples, unit, max_damping=unit / 2), twin, spans)


# How often each kind is drawn, among those with as many axes.
KINDS = {
    1: {
        gaussian_kernel: 14,
        cauchy_kernel: 6,
        sinc_kernel: 4,
        dirichlet_or_fejer_kernel: 7,
        kernel_formula: 5,
        periodic_kernel_formula: 3,
        fourier: 12,
        fourier_band: 8,
        fourier_irregular: 4,
        lines: 5,
        gaussian_blur: 13,
        laplace: 6,
        real_atoms: 4,
        complex_atoms: 4,
        measured_psf: 5,
    },
    2: {atoms_of_two_variables: 4, fourier_2d: 2, damped_lines: 2, measured_psf_2d: 1},
}


def draw(rng, weights):
    shares = np.array(list(weights.values()))
    return list(weights)[rng.choice(len(shares), p=shares / shares.sum())]


@dataclass
class Problem:
    """The arguments of one `check`, with the twins of its operator's factors.

    Attributes:
        kind: The family of the operator.
        gridless: Whether BLASSO is left to find its own region.
    """

    kind: str
    operator: ct.Operator
    factors: list
    grid: ct.Grid
    spikes: ct.Spikes
    method: str
    taus: np.ndarray
    gridless: bool

    def check(self, **options):
        grid = None if self.gridless else self.grid
        options = {"method": self.method, "tau": self.taus, **options}
        return ct.check(self.operator, self.spikes, grid, **options)


def random_problem(seed):
    rng = np.random.default_rng(seed)
    method = draw(rng, METHODS)
    layouts = {(1,): 90, (1, 1): 5, (2,): 4, (1, 1, 1): 0.8, (2, 1): 0.2}
    layout = (1,) if method == "cbp" else draw(rng, layouts)
    counts = {1: (8, 28), 2: (4, 8), 3: (3, 5)}[sum(layout)]
    kinds, factors, axes = [draw(rng, KINDS[dimension]) for dimension in layout], [], []
    for kind in kinds:
        count = int(rng.integers(*counts))
        factors.append(kind(rng, count, 10.0 ** rng.choice([0, 0, rng.uniform(-9, 9)])))
        for start, stop, wraps in factors[-1].spans:
            if rng.random() < 0.07:  # a fine grid
                stop, wraps = start + (stop - start) * 10 ** rng.uniform(-3, 0), False
            axes.append((start, stop, count, wraps))
    grid = ct.Grid(*zip(*axes, strict=True))
    taus = [rng.choice([1, 0.8, rng.uniform(0.3, 1.3), 0], p=[0.3, 0.3, 0.34, 0.06]) for _ in axes]
    operators = [factor.operator for factor in factors]
    return Problem(
        kind=kinds[0].__name__ if len(kinds) == 1 else f"product in {grid.dimension}-D",
        operator=operators[0] if len(operators) == 1 else ct.Product(*operators),
        factors=[factor.twin for factor in factors],
        grid=grid,
        spikes=random_spikes(rng, grid, method),
        method=method,
        taus=np.array(taus),
        gridless=method == "blasso"
        and rng.random() < 0.6
        and not any(factor.needs_grid for factor in factors),
    )


def random_spikes(rng, grid, method):
    size = draw(rng, {1: 0.25, 2: 0.5, 3: 0.2, 4: 0.05}) + (
        method == "blasso" and rng.random() < 0.3
    )
    cells = rng.choice(grid.size, size, replace=False)
    if rng.random() < 0.2:  # a cluster, which may wrap around
        cells = np.unique((cells[0] + np.cumsum(rng.integers(1, 3, size))) % grid.size)
    shifts = rng.uniform(-0.5, 0.5, (len(cells), grid.dimension))
    shifts *= draw(rng, {1: 0.35, 0.4: 0.45, 1e-3: 0.05, 0: 0.15})
    if rng.random() < 0.06:
        shifts[0, 0] = 0.5
    positions = grid.at(cells) + shifts * grid.step
    if method == "blasso":  # its region ends at the last point, not half a cell beyond
        positions = np.where(grid.periodic, positions, positions.clip(grid.start, grid.stop))
    amplitudes = rng.uniform(0.5, 2, len(cells)) * 10.0 ** rng.choice([0, 0, rng.uniform(-9, 9)])
    amplitudes[0] *= rng.choice([1, 10 ** rng.uniform(-6, 0), 1e-6], p=[0.85, 0.1, 0.05])
    phases = [1, rng.choice([-1, 1], len(cells)), np.exp(2j * np.pi * rng.random(len(cells)))]
    return ct.Spikes(positions, amplitudes * phases[0 if method == "cbp" else rng.integers(3)])


def random_matrix(rng):
    """Return Γ, z and one label a column. Columns may be near copies, and of very unlike sizes."""
    rows, columns = rng.integers(5, 12), rng.integers(10, 20)
    parts = [1, 1j][: rng.integers(1, 3)]
    matrix, z = (
        rng.normal(size=(*shape, len(parts))) @ parts for shape in ((rows, columns), (columns,))
    )
    matrix = matrix[:, :1] + matrix * 10 ** rng.choice([3, rng.uniform(-6, 0)])
    matrix *= 10 ** rng.uniform(-9, 9) * 10 ** rng.uniform(-1, 1, columns) ** rng.choice([0, 1])
    labels = 3 * rng.permutation(np.arange(columns) // rng.integers(1, 4))
    return matrix, z * np.isin(labels, labels[: rng.integers(1, 3)]), labels
