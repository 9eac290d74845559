"""The talk's model: n = 2fc + 1 Fourier coefficients of spikes on the circle, in complex noise."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

import certify as ct

norm = np.linalg.norm
# The deviation σ0 of each real component that gives the noise unit power.
UNIT_POWER = np.sqrt(0.5)
SAMPLING_RATE = (np.sqrt(17) - 4) / 2


def demonstration(fc: int, size: float = 1.0) -> ct.Spikes:
    """Return the talk's three spikes, which keep their distances in units of 1/fc."""
    return ct.Spikes(0.5 + np.array([-3, 0, 6]) / fc, size * np.array([1.0, 1, -1]))


def noise(rng: np.random.RandomState, shape: int | tuple[int, int], sigma: float) -> np.ndarray:
    """Return complex Gaussian noise whose two parts each have the deviation `sigma`."""
    return sigma * (rng.normal(size=shape) + 1j * rng.normal(size=shape))


def design(n: int, positions: np.ndarray) -> np.ndarray:
    """Return X[k, j] = exp(−2πik·tⱼ)."""
    return np.exp(-2j * np.pi * np.outer(np.arange(n) - n // 2, positions))


def peak(c: np.ndarray, oversampling: int = 64) -> np.ndarray:
    """Return the largest sampled |F*c|, for the coefficients on the last axis."""
    return np.abs(np.fft.fft(c, oversampling * c.shape[-1])).max(axis=-1)


@dataclass(frozen=True)
class Fit:
    """The minimiser of a method for the data y, and the talk's quantities that follow from it."""

    y: np.ndarray
    lam: float
    method: str = "cblasso"

    @property
    def n(self) -> int:
        """The number of coefficients."""
        return len(self.y)

    @cached_property
    def mu(self) -> ct.Spikes:
        """The minimiser μ̂."""
        return ct.recover(ct.Fourier(self.n // 2), self.y, method=self.method, lam=self.lam).raw

    @cached_property
    def residual(self) -> np.ndarray:
        """y − Fμ̂."""
        return self.y - design(self.n, self.mu.positions) @ self.mu.amplitudes

    @property
    def sigma(self) -> float:
        """σ̂ = ‖y − Fμ̂‖/√n."""
        return norm(self.residual) / np.sqrt(self.n)

    @property
    def mass(self) -> float:
        """‖μ̂‖_TV."""
        return np.abs(self.mu.amplitudes).sum()

    @property
    def c(self) -> np.ndarray:
        """CBLasso's dual vector, from the link equation y = nλσ̂·c + Fμ̂."""
        return self.residual / (self.n * self.lam * self.sigma)


def observe(
    fc: int, rng: np.random.RandomState, sigma: float = UNIT_POWER, size: float = 1.0
) -> tuple[np.ndarray, np.ndarray]:
    """Return noisy data of the demonstration's spikes, and the noise in them."""
    spikes, errors = demonstration(fc, size), noise(rng, 2 * fc + 1, sigma)
    return design(2 * fc + 1, spikes.positions) @ spikes.amplitudes + errors, errors


def at_half_lam_max(y: np.ndarray, method: str = "cblasso") -> Fit:
    """Return the fit at half the λ that leaves no spike."""
    return Fit(y, ct.lam_max(ct.Fourier(len(y) // 2), y, method=method) / 2, method)


def theorem_lam(n: int) -> float:
    """Return the theorems' λ = C√(log n/n), with C = 3 just above their 2√2."""
    return 3 * np.sqrt(np.log(n) / n)
