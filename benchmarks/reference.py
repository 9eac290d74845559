"""(IC) by the textbook formula in 120-digit mpmath. It shares no code with the package.

An axis is a function (x, y) → [[⟨φ(x), φ(y)⟩, ⟨φ(x), φ′(y)⟩], [⟨φ′(x), φ(y)⟩, ⟨φ′(x), φ′(y)⟩]].
Several axes multiply.
"""

import itertools
from functools import cache

import mpmath

mp = mpmath.mp.clone()
mp.dps = 120


def exact(value):
    """Return the decimal that a float prints as."""
    return mp.mpf(repr(float(value)))


def kernel_axis(derivatives):
    """Return the axis of a kernel, from u → (κ(u), κ′(u), κ″(u))."""

    def products(x, y):
        value, slope, bend = derivatives(x - y)
        return [[value, -slope], [slope, -bend]]

    return products


def sampled_axis(atom):
    """Return the axis of a sampled operator, from x → (φ(x), φ′(x))."""
    atom = cache(atom)
    return lambda x, y: [[mp.fdot(v, u, conjugate=True) for v in atom(y)] for u in atom(x)]


def gaussian_kernel(sigma):
    s = exact(sigma)

    def derivatives(u):
        value = mp.exp(-((u / s) ** 2) / 2)
        return value, -u / s**2 * value, (u**2 / s**4 - 1 / s**2) * value

    return kernel_axis(derivatives)


def cauchy_kernel(sigma):
    s = exact(sigma)

    def derivatives(u):
        value = 1 / (1 + (u / s) ** 2)
        return value, -2 * u / s**2 * value**2, (6 * (u / s) ** 2 - 2) / s**2 * value**3

    return kernel_axis(derivatives)


def exponentials(rates):
    """Return the axis of the atoms exp(rate·x)."""

    def atom(x):
        values = [mp.exp(rate * x) for rate in rates]
        return values, [rate * value for rate, value in zip(rates, values, strict=True)]

    return sampled_axis(atom)


def fourier(frequencies):
    return exponentials([-2j * mp.pi * exact(k) for k in frequencies])


def laplace(samples):
    return exponentials([-exact(t) for t in samples])


def gaussian_blur(samples, sigma):
    times, s = [exact(t) for t in samples], exact(sigma)

    def atom(x):
        values = [mp.exp(-(((t - x) / s) ** 2) / 2) for t in times]
        return values, [(t - x) / s**2 * value for t, value in zip(times, values, strict=True)]

    return sampled_axis(atom)


class UnitAxis:
    """An axis in the orthonormal pairs (φ̂, ψ), with φ̂′ = twist·φ̂ + speed·ψ."""

    def __init__(self, products):
        self.products = products
        self.local, self.gram = cache(self._local), cache(self._gram)

    def _local(self, x):
        (square, mixed), (_, steep) = self.products(x, x)
        norm, along = mp.sqrt(square.real), mixed / square
        speed = mp.sqrt((steep / square).real - abs(along) ** 2)
        weights = [[1 / norm, 0], [-along / (norm * speed), 1 / (norm * speed)]]
        return weights, 1j * along.imag, speed

    def _gram(self, x, y):
        raw, left, right = self.products(x, y), self.local(x)[0], self.local(y)[0]
        half = [[mp.fdot(row, weights) for row in raw] for weights in right]
        return [[mp.fdot(column, weights, conjugate=True) for column in half] for weights in left]


def ic_margin(axes, points, cells, shifts, amplitudes, method, taus, step):
    """Return 1 − the largest score of p0 off the support, or None if Γ_I has a kernel.

    `points` lists each axis' grid points, and `cells` each spike's indices on them.
    """
    axes, dimension = [UnitAxis(axis) for axis in axes], len(axes)
    moving = [k for k in range(dimension) if method != "lasso" and (method == "cbp" or taus[k])]
    entries = [None, *moving]

    def at(cell):
        return [points[k][i] for k, i in enumerate(cell)]

    def frame(cell):
        if method != "cbp":
            return mp.diag([1] + [exact(taus[k]) for k in moving])
        _, twist, speed = axes[0].local(at(cell)[0])
        half = step / 2
        return mp.matrix([[1 + half * twist, 1 - half * twist], [half * speed, -half * speed]])

    def block(first, second):
        grams = [axis.gram(x, y) for axis, x, y in zip(axes, at(first), at(second), strict=True)]
        unit = [
            [mp.fprod(gram[k == a][k == b] for k, gram in enumerate(grams)) for b in entries]
            for a in entries
        ]
        result = frame(first).H * mp.matrix(unit) * frame(second)
        return result.apply(mp.re) if method == "cbp" else result

    def row(cell):
        blocks = [block(cell, other).tolist() for other in cells]
        return [[entry for part in blocks for entry in part[a]] for a in range(len(entries))]

    signs = []
    for cell, shift, amplitude in zip(cells, shifts, amplitudes, strict=True):
        local = [axis.local(x) for axis, x in zip(axes, at(cell), strict=True)]
        phase = mp.exp(sum(t * twist for t, (_, twist, _) in zip(shift, local, strict=True)))
        if method == "cbp":
            signs += [1, 1]
            continue
        z = mp.matrix([1] + [shift[k] * local[k][2] / exact(taus[k]) for k in moving])
        z *= phase * mp.mpc(exact(amplitude.real), exact(amplitude.imag))
        signs += list(z / mp.norm(z))
    gram = mp.matrix([line for cell in cells for line in row(cell)])
    try:
        coefficients = list(mp.lu_solve(gram, mp.matrix(signs)))
    except ZeroDivisionError:
        return None
    if max(map(abs, coefficients)) > 1e60:
        return None
    scores = []
    for cell in itertools.product(*(range(len(axis)) for axis in points)):
        if cell not in cells:
            values = [mp.fdot(line, coefficients) for line in row(cell)]
            scores.append(max(map(mp.re, values)) if method == "cbp" else mp.norm(values))
    return 1 - max(scores, default=0)
