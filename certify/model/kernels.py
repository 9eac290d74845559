"""The built-in kernels. Each is one formula, known to be admissible, with κ(0) = 1."""

import math

import numpy as np

from certify import arithmetic, inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.model.kernel import Kernel
from certify.symbolic.limits import GREATEST_WIDTH, LEAST_WIDTH

MAX_CUTOFF = 10**9


def _scale(value: object, name: str) -> float:
    number = inputs.positive(value, name)
    if not LEAST_WIDTH <= number <= GREATEST_WIDTH:
        raise InputError(f"{name} must be from {LEAST_WIDTH:g} to {GREATEST_WIDTH:g}: change units")
    return number


class _BuiltIn(Kernel):
    _stable = True
    smoothness = math.inf

    def __repr__(self) -> str:
        name = "sigma" if hasattr(self, "sigma") else "fc"
        return f"{type(self).__name__}({name}={getattr(self, name):.10g})"


class GaussianKernel(_BuiltIn):
    """κ(x) = exp(−x²/2σ²). A Gaussian blur of width s has σ = √2·s."""

    def __init__(self, sigma: float) -> None:
        self.sigma = _scale(sigma, "sigma")
        self._define("exp(-x^2/(2*sigma^2))", {"sigma": self.sigma}, None)

    def derivatives(self, x: Array, order: int) -> Array:
        """Return κ, κ′, … by Hermite's recurrence, which needs no SymPy."""
        sigma = arithmetic.like(x, self.sigma)[()]
        values = np.empty((order + 1, *x.shape), x.dtype)
        if not arithmetic.is_ball(x):  # where κ has long since underflowed, x² must not overflow
            x = np.minimum(np.maximum(x, -100 * sigma), 100 * sigma)
        rate = -1 / (sigma * sigma)
        slope = x * rate
        values[0] = np.exp(slope * x / 2)
        for j in range(order):
            values[j + 1] = slope * values[j] + j * rate * values[j - 1] if j else slope * values[0]
        return values


class CauchyKernel(_BuiltIn):
    """κ(x) = 1/(1 + (x/σ)²)."""

    def __init__(self, sigma: float) -> None:
        self.sigma = _scale(sigma, "sigma")
        self._define("1/(1 + (x/sigma)^2)", {"sigma": self.sigma}, None)


class SincKernel(_BuiltIn):
    """κ(x) = sin(2π·fc·x)/(2π·fc·x): the ideal low-pass filter on the line, cut off at fc."""

    def __init__(self, fc: float) -> None:
        self.fc = _scale(fc, "fc")
        self._define("sinc(2*pi*fc*x)", {"fc": self.fc}, None)


class _SineQuotient(_BuiltIn):
    """(sin(πnx)/(n·sin πx))^power on the circle [0, 1), with frequencies up to (n − 1)·power/2."""

    _power: int

    def __init__(self, fc: int) -> None:
        self.fc = inputs.whole(fc, "fc", least=max(1, self._power // 2), most=MAX_CUTOFF)
        n = 2 * self.fc // self._power + 1
        self._define(f"(sin(pi*n*x)/(n*sin(pi*x)))^{self._power}", {"n": n}, 1.0)


class DirichletKernel(_SineQuotient):
    """κ(x) = sin(πnx)/(n·sin πx) with n = 2fc + 1: the kernel of `Fourier(fc)`, over n."""

    _power = 1


class FejerKernel(_SineQuotient):
    """κ(x) = (sin(πnx)/(n·sin πx))² with n = fc + 1, on the circle [0, 1)."""

    _power = 2


class SquaredFejerKernel(_SineQuotient):
    """κ(x) = (sin(πnx)/(n·sin πx))⁴ with n = ⌊fc/2⌋ + 1, on the circle [0, 1)."""

    _power = 4
