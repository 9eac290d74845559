"""What `localize` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from certify import inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.recovery.result import Recovery

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Localization(Recovery):
    """Emitters found in camera frames, by frame, then row, then column.

    Positions are (row, column) in the whole frame, with pixel centres at integers. Amplitudes and
    backgrounds are in `unit`. `noise_std` (of the background) and `residual_rms` are in counts,
    and `lam` is in deviations of the noise. The arrays below have one entry a spike.

    Attributes:
        frames: The frame of each spike, from 0.
        uncertainty: (s, 2) the standard errors of row and column, in pixels.
        widths: Each spot's σ in pixels.
        backgrounds: The background around each spike, less the offset if that was given.
        raw_frames: The frame of each spike of `raw`.
        frame_count: The number of frames.
        unit: `photons` if the gain was given, and else `counts`.
        bad_pixels: How many pixels were passed over as hot, dead or blank, in all frames.
        saturated_pixels: How many were taken as lower bounds.
        patches: (n, 3) the frame, row and column of each bright patch that was left as background.
    """

    frames: Array
    uncertainty: Array
    widths: Array
    backgrounds: Array
    raw_frames: Array
    frame_count: int
    unit: str
    bad_pixels: int
    saturated_pixels: int
    patches: Array
    _stack: Array  # the frames as given
    _region: tuple[tuple[int, int], ...]
    _gain: float

    def headline(self) -> str:
        count = len(self.spikes)
        where = f" in {self.frame_count:,} frames" if self.frame_count > 1 else ""
        warning = "" if self.converged else " The solver did NOT converge."
        if left := len(self.patches):
            warning += (
                f" {left:,} bright {'patch was' if left == 1 else 'patches were'} left as "
                "background, being wider than the PSF: emitters may be too crowded there or out of "
                "focus, or the PSF given may be too narrow (σ is in pixels)."
            )
        return (
            f"Found {f'{count:,}' if count else 'no'} emitter{'s' * (count != 1)}{where}.{warning}"
        )

    def fit_rows(self) -> list[tuple[str, str]]:
        rows = [
            ("noise std", f"{self.noise_std:.4g} counts in the background"),
            ("residual rms", f"{self.residual_rms:.4g} counts"),
            ("pixels", f"{self.bad_pixels:,} bad, {self.saturated_pixels:,} saturated"),
        ]
        if len(self.spikes):
            typical = (
                f"{np.median(self.spikes.amplitudes):.4g} {self.unit}, "
                f"σ = {np.median(self.widths):.3g} px, "
                f"placed to ±{np.median(self.uncertainty):.2g} px"
            )
            rows.append(("median spot", typical))
        return rows

    def table(self, pixel_size: float | None = None) -> dict[str, Array]:
        """Return named columns: in pixels, or ThunderSTORM's for a pixel size in nanometres.

        ThunderSTORM counts frames from 1 and puts the origin at the first pixel's corner, so
        x = (column + ½)·pixel_size. Its intensities are photons; without a gain they are counts,
        and the headers then say ADU.
        """
        rows, columns = self.spikes.points.T
        if pixel_size is None:
            return {
                "frame": self.frames,
                "row": rows,
                "column": columns,
                "amplitude": self.spikes.amplitudes,
                "background": self.backgrounds,
                "sigma": self.widths,
                "row_error": self.uncertainty[:, 0],
                "column_error": self.uncertainty[:, 1],
            }
        size = inputs.positive(pixel_size, "pixel_size")
        unit = "photon" if self.unit == "photons" else "ADU"
        return {
            "id": np.arange(1, len(rows) + 1),
            "frame": self.frames + 1,
            "x [nm]": (columns + 0.5) * size,
            "y [nm]": (rows + 0.5) * size,
            "sigma [nm]": self.widths * size,
            f"intensity [{unit}]": self.spikes.amplitudes,
            f"offset [{unit}]": self.backgrounds,
            "uncertainty [nm]": np.sqrt(np.mean(self.uncertainty**2, axis=1)) * size,
        }

    @property
    def noise_norm(self) -> float:
        """The expected norm of the background's noise over one frame, in the amplitudes' unit."""
        return float(self.noise_std / self._gain * np.sqrt(self._stack[0].size))

    def check(self, **options: Any) -> Any:
        """Return `certify.check`'s report on one frame's emitters, as if they were the truth."""
        if self.frame_count > 1:
            raise InputError("check needs the emitters of one frame: localize that frame alone")
        return super().check(**options)

    def plot(self, ax: "Axes | None" = None, *, frame: int | None = None) -> "Axes":
        """Draw one frame's emitters; by default, all of them on each pixel's brightest value."""
        from certify.plots.localization import plot_localization

        return plot_localization(self, ax, frame)
