"""The dense problems of the solver benchmark, and the one gap check that every solver faces.

This file needs NumPy alone, because the peers' environment imports it too.
"""

import time
from typing import NamedTuple

import numpy as np

TARGET_GAP = 1e-8
TAU = 0.9
NOISE_SHARE = 0.01
# Smaller entries are set to 0, so that no solver is timed on subnormal numbers.
LEAST_ENTRY = 1e-30


class Task(NamedTuple):
    """Minimise ½‖y − Γz‖² + λΣ‖zᵢ‖ at each of `lams`, with groups of `size` adjacent columns."""

    matrix: np.ndarray
    y: np.ndarray
    size: int
    lams: np.ndarray


def norms(values, size):
    return np.sqrt((values.reshape(*values.shape[:-1], -1, size) ** 2).sum(-1))


def lam_max(matrix, y, size):
    return norms(y @ matrix, size).max()


def worst_gap(task, coefficients):
    """Return the largest relative duality gap, for one row of coefficients a λ."""
    matrix, y, size, lams = task
    z = np.asarray(coefficients).reshape(len(lams), -1)
    residuals = y - z @ matrix.T
    primal = (residuals**2).sum(1) / 2 + lams * norms(z, size).sum(1)
    feasible = residuals / np.maximum(norms(residuals @ matrix, size).max(1) / lams, 1)[:, None]
    return float((1 - (feasible @ y - (feasible**2).sum(1) / 2) / primal).max())


def timed(solve):
    """Return the CPU seconds of one call, and its result."""
    began = time.thread_time()
    result = solve()
    return time.thread_time() - began, result


def fastest(solve, first):
    """Return the least time of `first` and up to 20 repeats, which take under a second in all."""
    return min([first] + [timed(solve)[0] for _ in range(min(20, int(0.7 / first)))])


def gaussian(rows, sigma):
    def jets(x):
        offsets = np.subtract.outer(np.linspace(0, 1, rows), x)
        atoms = np.exp(-(offsets**2) / (2 * sigma**2))
        return atoms, offsets * atoms

    return jets


def fourier(x):
    k = np.arange(-32, 33)[:, None]
    waves = np.exp(2j * np.pi * k * x)
    return [np.concatenate([jet.real, jet.imag]) for jet in (waves, 1j * k * waves)]


def laplace(x):
    t = np.linspace(0, 50, 100)[:, None]
    atoms = np.exp(-t * (x + 0.02))
    return atoms, -t * atoms


def frame(jets, x):
    """Return the unit atoms at x, and their unit tangents."""
    atoms, slopes = jets(x)
    tangents = slopes - atoms * (atoms * slopes).sum(0) / (atoms**2).sum(0)
    units = (part / np.sqrt((part**2).sum(0)) for part in (atoms, tangents))
    return [unit * (np.abs(unit) >= LEAST_ENTRY) for unit in units]


def finish(rng, blocks, clean):
    """Return Γ in Fortran order with the blocks' columns interleaved, noisy data, and the size."""
    matrix = np.empty((len(clean), len(blocks) * blocks[0].shape[1]), order="F")
    for k, block in enumerate(blocks):
        matrix[:, k :: len(blocks)] = block
    noise = rng.normal(size=len(clean))
    noise *= NOISE_SHARE * np.linalg.norm(clean) / np.linalg.norm(noise)
    return matrix, clean + noise, len(blocks)


def line(rng, jets, points, spikes, signs=(-1, 1)):
    """SR-Lasso in 1-D, with one spike in the middle 60% of each of `spikes` equal intervals."""
    positions = (np.arange(spikes) + rng.uniform(0.2, 0.8, spikes)) / spikes
    amplitudes = rng.uniform(0.5, 1.5, spikes) * rng.choice(signs, spikes)
    atoms, tangents = frame(jets, np.arange(points) / points)
    return finish(rng, [atoms, TAU * tangents], frame(jets, positions)[0] @ amplitudes)


def image(rng):
    """SR-Lasso on a 64×64 grid, for 30 spikes in 32×32 pixels blurred by 1.5 pixels."""
    jets = gaussian(32, 1.5 / 32)
    down, across = (frame(jets, x)[0] for x in rng.uniform(0.05, 0.95, (2, 30)))
    clean = np.einsum("is,js,s->ij", down, across, rng.uniform(0.5, 1.5, 30)).ravel()
    atoms, tangents = frame(jets, (np.arange(64) + 0.5) / 64)
    pairs = [(atoms, atoms), (TAU * tangents, atoms), (atoms, TAU * tangents)]
    return finish(rng, [np.kron(*pair) for pair in pairs], clean)


def iid(rng, size, active):
    """2,000 groups of independent Gaussian columns with 500 rows."""
    blocks = rng.normal(scale=500**-0.5, size=(size, 500, 2000))
    chosen = blocks[:, :, rng.permutation(2000)[:active]]
    return finish(rng, blocks, np.einsum("kij,kj->i", chosen, rng.normal(size=(size, active))))


def regression(rng, rows, groups, size, active, correlation=0.0):
    """A statistician's problem: much noise, and perhaps a correlation between adjacent columns."""
    matrix = np.asfortranarray(rng.normal(scale=rows**-0.5, size=(rows, groups * size)))
    for j in range(1, groups * size):
        matrix[:, j] = correlation * matrix[:, j - 1] + (1 - correlation**2) ** 0.5 * matrix[:, j]
    z = rng.normal(size=(groups, size)) * (rng.permutation(groups) < active)[:, None]
    clean, noise = matrix @ z.ravel(), rng.normal(size=rows)
    return matrix, clean + 0.3 * np.linalg.norm(clean) / np.linalg.norm(noise) * noise, size


PROBLEMS = {
    "gauss_small": lambda rng: line(rng, gaussian(50, 0.05), 40, 3),
    "gauss_medium": lambda rng: line(rng, gaussian(256, 3 / 256), 512, 20),
    "gauss_large": lambda rng: line(rng, gaussian(1024, 4 / 1024), 4096, 60),
    "fourier": lambda rng: line(rng, fourier, 512, 12),
    "laplace": lambda rng: line(rng, laplace, 200, 3, signs=(1,)),
    "gauss_2d": image,
    "iid_q5": lambda rng: iid(rng, 5, 20),
    "iid_q1": lambda rng: iid(rng, 1, 50),
    "correlated_q1": lambda rng: regression(rng, 300, 2000, 1, 30, correlation=0.7),
    "tall_q5": lambda rng: regression(rng, 5000, 60, 5, 10),
}
