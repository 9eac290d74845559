"""The lines of a regularly sampled signal."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.display import Result
from certify.errors import InputError, warn_short
from certify.inputs import Array
from certify.model.damped import DampedLines
from certify.model.lines import Lines
from certify.model.spikes import Spikes
from certify.recovery import noise
from certify.recovery.polish import pruned
from certify.recovery.rice import NoiseModel
from certify.recovery.search_area import Scene
from certify.solvers.gridless.descent import refit
from certify.solvers.gridless.extrapolation import EXACT_SHARE
from certify.solvers.gridless.fit import Fit
from certify.solvers.gridless.region import Region
from certify.solvers.gridless.scan import Scan
from certify.solvers.gridless.signal import signal
from certify.solvers.gridless.sliding import incoherent, peaks_of
from certify.threads import one_thread

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LEAST_SAMPLES, MAX_LINES = 4, 200
# Beyond this, the scan over frequency and damping would be refused, but only after seconds.
MAX_DAMPED_SAMPLES = 400_000
# Peaks below this share of the highest wait a round: they may be its skirts.
ADDED_SHARE = 0.6
# A line beside a fitted one is partly absorbed by it, so a peak of this share of the threshold is
# still tried.
TRIED_SHARE = 0.6


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class LineSpectrum(Result):
    """The lines of y(t) ≈ Σ a·exp((sign·2πi·f − d)·t), or of its real part for a real signal.

    Attributes:
        frequencies: f, increasing, in Hz if the rate is. For a real signal they are ≥ 0.
        dampings: d, in inverse units of time.
        amplitudes: a, complex, at t = 0.
        snr: The norm of each line over `noise_std`.
        noise_std: The noise's deviation in one real component.
        converged: Whether the search ended because no further line was significant.
        sign: The sign of the exponent.
        is_real: Whether the signal is real.
    """

    frequencies: Array
    dampings: Array
    amplitudes: Array
    snr: Array
    noise_std: float
    converged: bool
    sign: int
    is_real: bool
    _lines: Lines
    _samples: Array

    @property
    def widths(self) -> Array:
        """The full widths at half height, d/π."""
        return self.dampings / np.pi

    @property
    def fitted(self) -> Array:
        """The sum of the lines at the sampling times."""
        lines = self._lines
        operator = DampedLines(lines.count, lines.rate, sign=self.sign, start=lines.start)
        total = operator.measure(Spikes(np.c_[self.frequencies, self.dampings], self.amplitudes))
        return total.real if self.is_real else total

    def __len__(self) -> int:
        return len(self.frequencies)

    def headline(self) -> str:
        line = f"a·exp(({self.sign * 2:+d}πi·f − d)·t)"
        return (
            f"{len(self) or 'No'} line{'' if len(self) == 1 else 's'} "
            f"{f'Re[{line}]' if self.is_real else line} over noise of std {self.noise_std:.4g}."
            + ("" if self.converged else " The search was cut short.")
        )

    def rows(self) -> list[tuple[str, str]]:
        columns = zip(self.frequencies, self.widths, self.amplitudes, self.snr, strict=True)
        table = [
            (f"{f:.8g}", f"{w:<12.4g}{abs(a):<12.4g}{np.angle(a, deg=True):<+9.1f}{snr:.3g}")
            for f, w, a, snr in columns
        ]
        return [("frequency", f"{'width':12}{'|a|':12}{'phase °':9}SNR"), *table] if table else []

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the spectra of the data, the fit and the residual, and mark the lines."""
        from certify.plots.spectrum import plot_spectrum

        return plot_spectrum(self, ax)


@one_thread
def line_spectrum(
    y: ArrayLike,
    rate: float = 1.0,
    *,
    damped: bool = True,
    sign: int = 1,
    start: float = 0.0,
    max_damping: float | None = None,
    false_alarm: float = 0.05,
) -> LineSpectrum:
    """Fit y(t) ≈ Σ a·exp((sign·2πi·f − d)·t) by least squares, with as many lines as are evident.

    Lines are added at the peaks of the residual's correlation and all are refitted, for as long as
    each explains more than CBLasso's Rice bound allows to noise. The noise level is not needed.

    Args:
        y: The samples at t = start + j/rate, real or complex.
        rate: Samples per unit of time: per second for results in Hz.
        damped: Whether lines may decay. Steady tones are measured more precisely with False.
        sign: The sign of the exponent. With +1, a line at f peaks at +f in `np.fft.fft(y)`.
        start: The time of the first sample, such as a receiver's dead time.
        max_damping: The largest d; rate/4 by default.
        false_alarm: The probability that white Gaussian noise alone gives any line.
    """
    samples = inputs.numbers(y, "y")
    if samples.ndim != 1 or len(samples) < LEAST_SAMPLES:
        raise InputError(
            f"y must be a vector of {LEAST_SAMPLES} or more samples, not shape {samples.shape}"
        )
    if inputs.switch(damped, "damped") and len(samples) > MAX_DAMPED_SAMPLES:
        raise InputError(
            f"{len(samples):,} samples are too many for damped lines: shorten the signal, "
            "or look for steady tones, with damped=False"
        )
    lines = Lines(len(samples), rate, sign=sign, start=start)
    # The search counts time from the first sample, which makes frequency periodic.
    decaying = DampedLines(lines.count, rate, sign=sign, max_damping=max_damping)
    operator = decaying if damped else decaying.undamped
    scan = Scan(operator, Region.of(operator, np.array(operator.extent)))
    model = NoiseModel(scan, samples)
    fit, converged = _search(scan, model, samples, noise.false_alarm_rate(false_alarm))
    if not converged:
        warn_short(f"the search stopped at {len(fit)} lines, with more in the residual")
    std = model.std(fit.residual.norm, len(fit))
    f, d = fit.x[:, 0], fit.x[:, 1] if damped else np.zeros(len(fit))
    a, size = fit.amplitudes, np.abs(fit.c)
    if model.mirrored:
        f, d, a, size = _folded(f, d, a, size, lines)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        a, snr = a * np.exp((d - lines.sign * 2j * np.pi * f) * lines.start), size / std
    if not np.isfinite(a).all():
        raise InputError("start is so late that the amplitudes at t = 0 overflow: use start=0")
    order = np.argsort(f)
    return LineSpectrum(
        frequencies=f[order],
        dampings=d[order],
        amplitudes=a[order],
        snr=snr[order],
        noise_std=std,
        converged=converged,
        sign=lines.sign,
        is_real=model.mirrored,
        _lines=lines,
        _samples=samples,
    )


def _search(scan: Scan, model: NoiseModel, samples: Array, rate: float) -> tuple[Fit, bool]:
    """Add, refit and prune until no peak of the residual is worth a line."""
    fit, scene = Fit.empty(signal(scan.operator, samples)), Scene(scan)
    deviations = model.lam(rate) * math.sqrt(model.size)
    floor = EXACT_SHARE * fit.data.norm
    most = min(MAX_LINES, int(0.8 * model.size / model.unknowns))

    def threshold(fit: Fit) -> float:
        std = model.std(fit.residual.norm, len(fit))
        quiet = noise.hidden_noise_std(fit.residual, model, std)
        return max(deviations * (std if quiet is None else max(quiet, std / 4)), floor)

    while fit.residual.norm > floor:
        least = threshold(fit)
        peaks = peaks_of(
            scan, fit.residual, above=least, share=ADDED_SHARE, rough_above=1.1 * least
        )
        if peaks.top <= least * (TRIED_SHARE if len(fit) else 1):
            break
        high = np.abs(peaks.values) >= min(peaks.top, max(least, ADDED_SHARE * peaks.top))
        x, c = peaks.points[high], peaks.values[high]
        apart = incoherent(scan.operator, x)
        x, c = x[apart], c[apart]
        if model.mirrored:
            x, c = _mirrored(x, c, scan)
        if len(fit) + min(len(x), 2) > most:
            return fit, peaks.top <= least
        x, c = np.concatenate([fit.x, x])[:most], np.concatenate([fit.c, c])[:most]
        trial, _ = refit(Fit(fit.data, x, c), scan.region)
        trial = pruned(scene, trial, min(least, threshold(trial)))
        gain = fit.residual.norm**2 - trial.residual.norm**2
        if gain <= least**2 * max(len(trial) - len(fit), 0.1):
            break
        fit = trial
    return refit(fit, scan.region)[0], True


def _mirrored(x: Array, c: Array, scan: Scan) -> tuple[Array, Array]:
    """Return each peak of a real signal beside its image at −f, so that the fit stays real."""
    nyquist, near = scan.region.stop[0], scan.step(x)[:, 0] / 4
    x, c = x.copy(), np.where(x[:, 0] < 0, c.conj(), c)
    x[:, 0] = np.abs(x[:, 0])
    distinct = incoherent(scan.operator, x)
    x, c, near = x[distinct], c[distinct], near[distinct]
    own_image = (x[:, 0] < near) | (x[:, 0] > nyquist - near)
    x[own_image, 0] = np.where(x[own_image, 0] < nyquist / 2, 0, -nyquist)
    c = np.where(own_image, c.real, c)
    images = x * np.array([-1, 1])[: x.shape[1]]
    kept = np.stack([np.ones(len(x), bool), ~own_image], axis=1)
    return np.stack([x, images], axis=1)[kept], np.stack([c, c.conj()], axis=1)[kept]


def _folded(f: Array, d: Array, a: Array, size: Array, lines: Lines) -> tuple[Array, ...]:
    """Return a real signal's lines with each image at −f added to its line at f."""
    f, a = np.abs(f), np.where(f < 0, a.conj(), a)
    order = np.argsort(f)
    f, d, a, size = f[order], d[order], a[order], size[order]
    # An image lies within this share of its line's width.
    reach = 0.05 * (lines.rate / lines.count + d / np.pi)
    kept = np.ones(len(f), bool)
    for i in range(len(f)):
        distance = np.maximum(np.abs(f - f[i]), np.abs(d - d[i]) / np.pi)
        image = np.flatnonzero(kept & (distance < reach[i]) & (np.arange(len(f)) > i))[:1]
        if kept[i] and len(image):
            a[i], size[i] = a[i] + a[image[0]], math.hypot(size[i], size[image[0]])
            kept[image] = False
    return f[kept], d[kept], a[kept], size[kept]
