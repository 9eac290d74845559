"""Inner products of atoms, from their formulas and SymPy's derivatives.

Every function takes floats, or arrays of 120-digit mpmath numbers, and answers in kind.
"""

import math
from functools import cache, cached_property

import mpmath
import numpy as np
import sympy

mp = mpmath.mp.clone()
mp.dps = 120


def exact(values):
    """Return the decimals that floats print as."""
    decimals = np.frompyfunc(lambda value: mp.mpf(repr(float(value))), 1, 1)
    if np.iscomplexobj(values):
        return decimals(np.real(values)) + decimals(np.imag(values)) * 1j
    return decimals(np.asarray(values))


def rounded(values):
    """Return mpmath numbers as floats, which are complex only if they must be."""
    floats = np.asarray(values).astype(complex)
    return floats if floats.imag.any() else floats.real


def _either(for_floats, for_mpmath):
    elementwise = np.frompyfunc(for_mpmath, 1, 1)
    return lambda z: elementwise(z) if np.asarray(z).dtype == object else for_floats(z)


real, imag = _either(np.real, mp.re), _either(np.imag, mp.im)
exp, sqrt = _either(np.exp, mp.exp), _either(np.sqrt, mp.sqrt)
nearest_whole = _either(np.rint, mp.nint)
FUNCTIONS = {
    "exp": exp,
    "sqrt": sqrt,
    "sin": _either(np.sin, mp.sin),
    "cos": _either(np.cos, mp.cos),
}


def adjoint(matrices):
    return matrices.conj().swapaxes(-1, -2)


@cache
def _compiled(formula, derivatives, names):
    """Return a function of π and the names that gives these derivatives, such as "" and "xx"."""
    symbols = {name: sympy.Symbol(name, positive=True) for name in ("pi", *names)}
    f = sympy.sympify(formula, symbols)
    terms = [f.diff(*map(symbols.get, by)) if by else f for by in derivatives]
    return sympy.lambdify(list(symbols.values()), terms, [FUNCTIONS], cse=True)


class _Formula:
    def __init__(self, formula, **constants):
        self.formula = formula
        self.floats = {name: np.atleast_1d(value) * 1.0 for name, value in constants.items()}

    @cached_property
    def decimals(self):
        return {name: exact(value) for name, value in self.floats.items()}

    def evaluate(self, derivatives, **variables):
        precise = variables["x"].dtype == object
        values = variables | (self.decimals if precise else self.floats)
        function = _compiled(self.formula, derivatives, tuple(values))
        return function(np.array([+mp.pi if precise else np.pi]), *values.values())


class Kernel(_Formula):
    """⟨φ(x), φ(y)⟩ = κ(x − y), for an even κ that is given for x > 0. Any period is named p."""

    dimension = 1

    def embed(self, x):
        return x[:, 0]

    def products(self, x, y):
        """Return the Gram matrix of (φ, ∇φ) at x against (φ, ∇φ) at y, both as `embed` gives."""
        u = x - y
        if "p" in self.floats:
            period = (self.decimals if u.dtype == object else self.floats)["p"]
            u = u - period * nearest_whole(u / period)
        jets = np.empty((3, *u.shape), u.dtype)
        jets[:, u == 0] = self.at_zero if u.dtype == object else rounded(self.at_zero)
        jets[:, u != 0] = self.evaluate(("", "x", "xx"), x=abs(u[u != 0]))
        value, slope, bend = jets[0], np.where(u < 0, -jets[1], jets[1]), jets[2]
        return np.stack([value, -slope, slope, -bend], axis=-1).reshape(*u.shape, 2, 2)

    @cached_property
    def at_zero(self):
        """κ(0), κ′(0) and κ″(0) as limits, since sin(x)/x has no value there."""
        tiny = np.array([mp.mpf(10) ** -mp.dps])
        with mp.workdps(4 * mp.dps):
            return np.array(self.evaluate(("", "x", "xx"), x=tiny)) * [[1], [0], [1]]


class _Sampled:
    def products(self, x, y):
        if x.dtype != object:
            return x.conj() @ y.swapaxes(-1, -2)
        left, right = np.broadcast_arrays(x[..., :, None, :], y[..., None, :, :])
        rows = zip(*(side.reshape(-1, x.shape[-1]).tolist() for side in (left, right)), strict=True)
        sums = [mp.fdot(v, u, conjugate=True) for u, v in rows]
        return np.array(sums).reshape(left.shape[:-1])


class Atoms(_Sampled, _Formula):
    """φ is a formula in x, or in x and y. The constants that are vectors hold the samples."""

    def __init__(self, formula, variables="x", **constants):
        super().__init__(formula, **constants)
        self.variables, self.dimension = variables, len(variables)

    def embed(self, x):
        coordinates = dict(zip(self.variables, x.T[..., None], strict=True))
        return np.stack(self.evaluate(("", *self.variables), **coordinates), axis=1)


class Spline(_Sampled):
    """φ(x) samples the quintic spline of a `MeasuredPSF`. Data with an axis fewer are a plane."""

    def __init__(self, psf):
        self.shape, self.dimension = (1, *psf.shape)[-psf.dimension :], psf.dimension
        self.floats = psf.coefficients, psf.centre, psf.spacing
        self.decimals = tuple(map(exact, self.floats))

    def embed(self, x):
        coefficients, centre, spacing = self.decimals if x.dtype == object else self.floats
        origin, jets = x / spacing - centre, [coefficients[None]]
        for axis, count in enumerate(self.shape):
            first = np.floor(origin[:, axis].astype(float)).astype(int) - 2
            value, slope = _b_spline(first[:, None] + np.arange(6) - origin[:, [axis]])
            taps = [value] * len(jets) + [-slope / spacing[[axis]]]
            pairs = zip([*jets, jets[0]], taps, strict=True)
            jets = [_convolved(jet, own, first, count) for jet, own in pairs]
        return np.stack(jets, axis=1).reshape(len(x), len(jets), -1)


def _b_spline(v):
    """Return β(v) and β′(v), as sums of truncated powers."""
    ramps = np.maximum(np.arange(3, 0, -1) - abs(v)[..., None], 0 * v[..., None])
    weights = np.array([(-1) ** j * math.comb(6, j) for j in range(3)])
    return (ramps**5 @ weights) / 120, (ramps**4 @ weights) / np.where(v < 0, 24, -24)


def _convolved(array, taps, first, count):
    """Return Σₘ taps[:, m]·array[:, i − first − m] for i < count, on a new last axis."""
    index = np.arange(count)[:, None] - first[:, None, None] - np.arange(6)
    index[(index < 0) | (index >= array.shape[1])] = -1
    padded = np.concatenate([array, 0 * array[:, :1]], axis=1)
    rows = np.arange(len(first))[:, None, None] % len(array)
    return np.einsum("nim...,nm->n...i", padded[rows, index], taps)


class Frames:
    """The orthonormal frames (φ̂, ψ₁, …) of a product of factors, at the points x (n, d).

    Attributes:
        norm: (n,) ‖φ‖.
        twist, root: (n, d) and (n, d, d), with ∇φ̂ = twist·φ̂ + root·ψ. So root² is the metric.
    """

    def __init__(self, factors, x):
        self.parts, self.norm = [], 1
        self.twist = np.zeros(x.shape, np.result_type(x, complex))
        self.root = np.zeros((*x.shape, x.shape[1]), x.dtype)
        stop = 0
        for factor in factors:
            axes = slice(stop, stop := stop + factor.dimension)
            embedded = factor.embed(x[:, axes])
            pairs = factor.products(embedded, embedded)
            square = real(pairs[:, :1, :1])
            norm, along = sqrt(square), pairs[:, :1, 1:] / square
            root, inverse = _roots(real(pairs[:, 1:, 1:] / square - adjoint(along) * along))
            weights = np.zeros_like(pairs)
            weights[:, :1, :1], weights[:, :1, 1:], weights[:, 1:, 1:] = (
                1,
                -along @ inverse,
                inverse,
            )
            self.norm = self.norm * norm[:, 0, 0]
            self.twist[:, axes], self.root[:, axes, axes] = imag(along[:, 0]) * 1j, root
            entries = np.zeros(1 + x.shape[1], int)  # ψ of another factor's axis has this one's φ̂
            entries[1:][axes] = 1 + np.arange(factor.dimension)
            self.parts.append((factor, embedded, weights / norm, entries))

    def against(self, other):
        """Return the inner products with another's frames, with shape (n, n′, 1 + d, 1 + d)."""
        blocks = []
        for (factor, here, left, entries), (_, there, right, _) in zip(
            self.parts, other.parts, strict=True
        ):
            block = adjoint(left)[:, None] @ factor.products(here[:, None], there[None]) @ right
            blocks.append(block[..., entries[:, None], entries])
        return math.prod(blocks[1:], start=blocks[0])


def _roots(metric):
    """Return the square roots of positive matrices, and their inverses."""
    if metric.shape[-1] == 1:
        root = sqrt(metric)
        return root, 1 / root
    if metric.dtype == object:
        pairs = [mp.eigsy(mp.matrix(matrix.tolist())) for matrix in metric]
        values, vectors = (np.array([pair[i].tolist() for pair in pairs]) for i in (0, 1))
    else:
        values, vectors = np.linalg.eigh(metric)
    roots = sqrt(values).reshape(len(metric), 1, -1)
    return (vectors * roots) @ adjoint(vectors), (vectors / roots) @ adjoint(vectors)
