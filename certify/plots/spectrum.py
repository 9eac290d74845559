"""A line spectrum over the data's own."""

import numpy as np
from matplotlib.axes import Axes

from certify.plots import style
from certify.recovery.spectrum import LineSpectrum

PADDING = 4


def plot_spectrum(result: LineSpectrum, ax: Axes | None = None) -> Axes:
    """Draw the moduli of the transforms of the data, the fit and the residual, near the lines."""
    lines, y, fitted = result._lines, result._samples, result.fitted
    length = PADDING * lines.count
    f = result.sign * np.fft.fftshift(np.fft.fftfreq(length, 1 / lines.rate))
    low, high = 0 if result.is_real else -lines.rate / 2, lines.rate / 2
    if len(result):
        room = np.ptp(result.frequencies) / 8 + 3 * result.widths.max() + 10 * high / lines.count
        low, high = max(low, result.frequencies[0] - room), min(high, result.frequencies[-1] + room)
    shown = (low <= f) & (f <= high)
    curves = [
        (y, "data", style.GREY),
        (fitted, "fit", style.BLUE),
        (y - fitted, "residual", style.ORANGE),
    ]
    with style.canvas(ax) as ax:
        for values, label, colour in curves:
            height = np.abs(np.fft.fftshift(np.fft.fft(values, length))) / lines.count
            dashes = "--" if label == "fit" else "-"
            ax.plot(f[shown], height[shown], dashes, color=colour, lw=1, label=label)
        marks = np.zeros(len(result))
        ax.plot(result.frequencies, marks, "^", color=style.VERMILION, label="lines")
        ax.set(xlabel="frequency", ylabel="|transform| / samples", xlim=(low, high))
        ax.legend()
        return ax
