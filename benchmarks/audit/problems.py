"""Random problems: every operator and method, one to three dimensions, and units from 1e-9 to 1e9.

They have clusters, fine grids, ties, wrap-around and amplitude ratios of 1e6. The rare ones
have aliases, fewer samples than unknowns, or a measured PSF in three dimensions.
"""

from collections.abc import Callable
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
ALIASED_KERNELS = ("exp(3*(cos(4*pi*x/p) - 1))", "cos(2*pi*x/p)/(5 - 4*cos(4*pi*x/p))")
MIRRORED_ATOMS = ("cos(t*x/s/3)", "sin(t*x/s/3)", "1/(1 + (3*t - (x/s)^2/16)^2)")
ATOMS_OF_TWO = ("exp(-((t - x)/(s*y))^2/2)", "exp(-((t - x)/s)^2/4 + I*y*t/s)")


@dataclass
class Factor:
    """An operator, its twin in the reference, and (start, stop, whole turn?) along each axis.

    `alias` maps a position to another with the same atom, up to a phase.
    """

    operator: ct.Operator
    twin: object
    spans: list
    needs_grid: bool = False
    alias: Callable | None = None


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


def bead(rng, dimension, length=11):
    offsets = np.indices([length] * dimension).T - rng.uniform(
        length / 2 - 1, length / 2, dimension
    )
    skewed = (offsets / rng.uniform(1, 1.6, dimension)) + 0.3 * offsets[..., :1]
    return np.exp(-(skewed**2).sum(-1) / 2) * (1 + 0.3 * np.tanh(offsets[..., 0]))


def measured_psf(rng, count, unit, dimension=1):
    values, length = bead(rng, dimension), max(6, int(count * rng.uniform(0.5, 1.3)))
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


def measured_psf_3d(rng, count, unit):
    stack, spacing = str(rng.choice(["volume", "depth"])), unit * rng.choice([1, 2.5], 3)
    shape = rng.integers(4, 6, 3 if stack == "volume" else 2)
    psf = ct.MeasuredPSF(bead(rng, 3, 7), spacing, stack=stack, shape=shape, background=0)
    spans = [(*ends, False) for ends in psf.extent]
    if stack == "depth":
        spans[0] = (-1.5 * spacing[0], 1.5 * spacing[0], False)
    return Factor(psf, atoms.Spline(psf), spans)


def turn_or_part(rng):
    return (0.0, 1.0, True) if rng.random() < 0.6 else (0.0, rng.uniform(0.3, 0.95), False)


def aliased_fourier(rng, count, unit):
    """φ(x + 1/g) is φ(x), times a phase if the band is moved."""
    fc, g = rng.integers(1, 5), rng.integers(2, 5)
    band = g * np.arange(-fc, fc + 1) + rng.choice([0, rng.integers(-9, 9)])
    twin = atoms.Atoms("exp(-2*pi*I*k*x)", k=band)
    spans = [turn_or_part(rng)]
    return Factor(ct.Fourier(frequencies=band), twin, spans, alias=lambda x: (x + 1 / g) % 1)


def aliased_kernel(rng, count, unit):
    """κ repeats, or changes its sign, after half of the period that it is given."""
    formula = str(rng.choice(ALIASED_KERNELS))
    operator, twin = ct.Kernel(formula, {"p": 1}, period=1), atoms.Kernel(formula, p=1)
    return Factor(operator, twin, [turn_or_part(rng)], alias=lambda x: (x + 0.5) % 1)


def mirrored_atoms(rng, count, unit):
    """φ(−x) = ±φ(x). No grid point is 0, where φ or φ′ vanishes."""
    formula, samples = str(rng.choice(MIRRORED_ATOMS)), np.arange(1, rng.integers(6, 12)) / 4
    start = rng.choice([0.5, rng.uniform(0.1, 0.9)]) - rng.integers(1, count)
    start, stop = unit * start, unit * (start + count - 1)
    operator = ct.Atoms(formula, samples, parameters={"s": unit}, extent=(start, stop))
    twin = atoms.Atoms(formula, t=samples, s=unit)
    return Factor(operator, twin, [(start, stop, False)], alias=np.negative)


def few_frequencies(rng, count, unit):
    band = rng.choice(np.arange(-3, 5), rng.integers(2, 6), replace=False)
    twin = atoms.Atoms("exp(-2*pi*I*k*x)", k=band)
    return Factor(ct.Fourier(frequencies=band), twin, [turn_or_part(rng)])


def few_samples(rng, count, unit):
    samples = np.cumsum(rng.uniform(0.5, 1.5, rng.integers(3, 7))) * unit
    twin = atoms.Atoms("exp(-((t - x)/s)^2/2)", t=samples, s=unit)
    return Factor(ct.GaussianBlur(samples, unit), twin, [(samples[0], samples[-1], False)])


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
RARE_KINDS = {
    1: {
        aliased_fourier: 4,
        aliased_kernel: 2,
        mirrored_atoms: 2,
        few_frequencies: 2,
        few_samples: 3,
    },
    3: {measured_psf_3d: 1},
}
# How often the factors have these dimensions.
LAYOUTS = {(1,): 90, (1, 1): 5, (2,): 4, (1, 1, 1): 0.8, (2, 1): 0.2}
RARE_LAYOUTS = {(1,): 90, (1, 1): 4, (3,): 6}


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


def random_problem(seed, rare=False):
    rng = np.random.default_rng(seed)
    method = draw(rng, METHODS)
    layouts, choices = (RARE_LAYOUTS, RARE_KINDS) if rare else (LAYOUTS, KINDS)
    layout = (1,) if method == "cbp" else draw(rng, layouts)
    counts = {1: (8, 28), 2: (4, 8), 3: (3, 5)}[sum(layout)]
    kinds, factors, axes = [draw(rng, choices[dimension]) for dimension in layout], [], []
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
    spikes = random_spikes(rng, grid, method)
    if len(factors) == 1 and factors[0].alias and rng.random() < 0.5:
        spikes = with_twin(rng, spikes, grid, factors[0].alias)
    return Problem(
        kind=kinds[0].__name__ if len(kinds) == 1 else f"product in {grid.dimension}-D",
        operator=operators[0] if len(operators) == 1 else ct.Product(*operators),
        factors=[factor.twin for factor in factors],
        grid=grid,
        spikes=spikes,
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


def with_twin(rng, spikes, grid, alias):
    """Move the last spike to an alias of the first, or beside it, if the grid reaches there."""
    x = spikes.positions.copy()
    x[-1] = alias(x[0]) + rng.choice([0, rng.uniform(-0.2, 0.2)]) * grid.step[0]
    is_free = (abs(x[:-1] - x[-1]) > 1e-6 * grid.step[0]).all()
    fits = is_free and grid.start[0] <= x[-1] <= grid.stop[0]
    return ct.Spikes(x, spikes.amplitudes) if fits else spikes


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
