"""What is known about a batch of frames so far. Nothing is shared between frames but the code."""

import math
from collections.abc import Iterator

import numpy as np

from certify.inputs import Array
from certify.model import spline
from certify.model.parts import in_parts
from certify.recovery.microscopy import camera, pixels
from certify.recovery.microscopy.background import Background
from certify.recovery.microscopy.fitting import Windows
from certify.recovery.microscopy.spot import (
    AMPLITUDE,
    HALO_END,
    PARAMETERS,
    POSITION,
    WIDTH,
    Spot,
    halo,
)

# An emitter's width may differ from its frame's by about this share, and that from the PSF's.
WIDTH_SPREAD, FRAME_WIDTH_SPREAD = 0.1, 0.07
LEAST_WIDTH_SPREAD = 0.02
# Residuals pull on the background with at most this many deviations: at first, then with emitters.
FIRST_PULL, LATER_PULL = 2.0, 5.0
# Emitters are fitted up to this many σ outside the frame.
OUTSIDE = 2.0
# Before emitters are fitted, a crowd looks like correlated noise: so no more than this is believed.
FIRST_EXCESS = 3.0


class Scene:
    """Frames (f, rows, columns) explained as background + emitters + noise.

    Attributes:
        emitters: (n, 4) amplitude in counts, row, column and width.
        errors: Their standard errors.
        frame: The frame of each emitter.
        signal: The emitters' light.
        variance: The variance of the background; `slope` is as in `camera`.
        doubt: The variance that stands for errors in the PSF.
        excess: By what share each frame's noise, summed over a spot, exceeds independent noise.
        valid: The pixels that are not blank, hot or dead; `saturated` ones are lower bounds.
        width: The usual width of each frame's emitters, and `spread` how they scatter about it.
    """

    def __init__(
        self, frames: Array, spot: Spot, gain: float | None, saturation: float | None
    ) -> None:
        self.spot, self.gain = spot, gain
        self.emitters, self.errors = np.zeros((2, 0, PARAMETERS))
        self.frame = np.zeros(0, int)
        self.signal = np.zeros(frames.shape)
        self.width, self.spread = np.zeros(len(frames)), np.full(len(frames), WIDTH_SPREAD)
        self.doubt = np.zeros(frames.shape)

        self._step = step = pixels.quantum(frames)
        self.blank = pixels.blank(frames, step)
        self.data = pixels.filled(frames, self.blank)
        roughness = camera.roughness(self.data)
        self._floor = camera.least_variance(self.data, roughness, step)
        self.background = Background(self.data, spot.sigma)
        self.valid = ~self.blank
        # Spots leak into the roughness, so it is capped harder than residuals are.
        self.variance, rise = camera.background_variance(
            roughness, self.background.level, self.valid, self._floor, cap=9.0
        )
        deviation = np.sqrt(self.variance)
        self.background.learn(self.residual, self.valid, self.variance, FIRST_PULL)
        self.excess = np.minimum(
            camera.correlation_excess(self.residual / deviation, spot.sigma), FIRST_EXCESS
        )
        self.saturated = pixels.saturated(frames, self.residual / deviation, saturation)
        self.slope = np.full_like(step, gain or 0.0)
        self._flag_outliers()
        dark = self.valid & (self.residual < 2 * FIRST_PULL * deviation)
        odds = camera.slope_prior(self.residual, self.variance, dark, rise)[..., None]
        self._choose_slope(odds)

    @property
    def residual(self) -> Array:
        """The data less the model."""
        return self.data - self.background.level - self.signal

    def misfit(self) -> Array:
        """Return the residual where it counts: not at bad pixels, nor under saturated ones."""
        residual = self.residual
        return np.where(self.valid & ~(self.saturated & (residual < 0)), residual, 0)

    def total_variance(self) -> Array:
        """Return each pixel's variance, with the emitters' shot noise and the PSF's error."""
        return self.variance + self.slope * np.maximum(self.signal, 0) + self.doubt

    def spot_variance(self) -> Array:
        """Return the variance a pixel against which a spot must show: with what pixels share."""
        return self.total_variance() + self.background.clutter + self.excess * self.variance

    def replace(self, gone: Array, emitters: Array, errors: Array, frame: Array) -> None:
        """Take out the emitters marked `gone`, and append others."""
        self._paint(self.signal, self.emitters[gone], self.frame[gone], -1)
        self._paint(self.signal, emitters, frame, +1)
        self.emitters = np.concatenate([self.emitters[~gone], emitters])
        self.errors = np.concatenate([self.errors[~gone], errors])
        self.frame = np.concatenate([self.frame[~gone], frame])

    def remove(self, chosen: Array) -> None:
        """Take out these emitters, given by number or by mask."""
        gone = np.zeros(len(self.emitters), bool)
        gone[chosen] = True
        self.replace(gone, self.emitters[:0], self.errors[:0], self.frame[:0])

    def windows(self, groups: Array, size: int) -> Windows:
        """Return a window about each group of emitters (n, k), in which only they are free."""
        emitters, frame = self.emitters[groups], self.frame[groups[:, 0]]
        positions = emitters[..., POSITION]
        corners = np.rint((positions.min(1) + positions.max(1)) / 2).astype(int) - size // 2
        index, inside = (part.reshape(len(groups), -1) for part in self.boxes(frame, corners, size))
        own = self.spot.images(emitters, corners[:, None], size).sum(1).reshape(index.shape)
        signal, variance = self.signal.take(index), self.variance.take(index)
        slope = self.slope[frame, 0]
        doubt = self.doubt.take(index) + self.background.clutter.take(index)
        hilly = self.background.hilly[self.pixels_of(groups)].max(1) > 0
        # On a hill the window's own patterns take up what neighbouring pixels share.
        doubt += self.excess[frame, 0] * variance * ~hilly[:, None]
        trust = 1 / (1 + doubt / (variance + slope * np.maximum(signal, 0)))
        outside, last = 0.5 + OUTSIDE * self.spot.sigma, np.array(self.data.shape[1:]) - 1
        bounds = np.maximum(corners - 1, -outside), np.minimum(corners + size, last + outside)
        return Windows(
            corners=corners,
            bounds=np.stack(bounds, axis=1),
            data=self.data.take(index) - self.background.level.take(index),
            others=signal - own,
            patterns=self.background.patterns(size, 1, hilly),
            variance=variance,
            weight=trust * (inside & self.valid.take(index)),
            saturated=self.saturated.take(index),
            slope=slope,
            width=self.width[frame, None],
            spread=self.spread[frame, None],
        )

    def light_of(self, chosen: Array) -> Array:
        """Return the frames that these emitters alone would make."""
        light = np.zeros(self.data.shape)
        self._paint(light, self.emitters[chosen], self.frame[chosen], +1)
        return light

    def pixels_of(self, chosen: Array) -> tuple[Array, ...]:
        """Return the frame, row and column of the pixel that is nearest each of these emitters."""
        last = np.array(self.data.shape[1:]) - 1
        nearest = np.clip(np.rint(self.emitters[chosen][..., POSITION]), 0, last).astype(int)
        return self.frame[chosen], nearest[..., 0], nearest[..., 1]

    def local_means(self, image: Array, weights: Array, chosen: Array | slice) -> Array:
        """Return the image's mean about each of these emitters, under a square of weights."""
        stamps = self.stamps(self.emitters[chosen], self.frame[chosen], len(weights))
        means = [
            camera.weighted_mean(image.take(index), weights * inside).ravel()
            for _, _, index, inside in stamps
        ]
        return np.concatenate([np.zeros(0), *means])

    def backgrounds(self) -> Array:
        """Return the weighted mean of what the emitters leave, within 4σ of each."""
        left, weights = self.background.level + self.misfit(), 1 / self.total_variance()
        square = np.ones((2 * math.ceil(4 * self.spot.sigma) + 1,) * 2)
        weighted, total = (self.local_means(x, square, np.s_[:]) for x in (left * weights, weights))
        return weighted / total

    def dark_variance(self) -> Array:
        """Return each frame's mean squared residual away from the emitters, with no floor."""
        dark = self.valid * (self.variance / self.total_variance()) ** 2
        return (
            camera.weighted_mean(self.misfit() ** 2, dark) / (1 - self.background.share)
        ).ravel()

    def learn_background(self) -> None:
        """Move the smooth part of the residual into the background."""
        weights = np.sqrt(self.variance / self.total_variance())
        pull = LATER_PULL * (1 + self.slope / np.sqrt(self.variance))
        self.background.learn(self.misfit(), weights, self.variance, pull)

    def learn_noise(self) -> None:
        """Estimate the noise and the bad pixels afresh from the residual."""
        residual, total = self.residual, self.total_variance()
        glare = self._glare()
        strongest = (self.signal + camera.ERRORS[-1, 1] * glare) ** 2 / self.variance
        dark = self.valid / (1 + strongest) ** 2
        squares = residual**2 / (1 - self.background.share)
        self.variance, rise = camera.background_variance(
            squares, self.background.level, dark, self._floor
        )

        scale = np.sqrt(self.variance.mean((1, 2)))
        lit = np.nonzero((strongest > 1) & self.valid & ~self.saturated)
        freedom = np.maximum(1 - self._leverage(total)[lit], 0.05)
        light = np.stack([np.maximum(self.signal[lit], 0), glare[lit]])
        capped = np.minimum(residual[lit] ** 2, camera.CAP * total[lit])
        odds = camera.signal_likelihood(lit[0], light, capped, freedom, self.variance[lit], scale)
        odds = odds + camera.slope_prior(residual, self.variance, dark, rise)[..., None]
        core, rings = self._choose_slope(odds)
        self.doubt = (core * self.signal) ** 2 + (rings * glare) ** 2
        white = self.misfit() / np.sqrt(self.total_variance())
        self.excess = camera.correlation_excess(white, self.spot.sigma)
        self._flag_outliers()

    def learn_widths(self, *, final: bool) -> None:
        """Estimate each frame's usual width; for the final fit, also the scatter about it."""
        centre, prior = self.width[self.frame], self.spread[self.frame] ** 2
        posterior = np.clip(self.errors[:, WIDTH] ** 2, 1e-12, 0.99 * prior)
        noise = 1 / (1 / posterior - 1 / prior)
        measured = centre + (self.emitters[:, WIDTH] - centre) * noise / posterior

        def total(values: Array) -> Array:
            return np.bincount(self.frame, values, len(self.width))

        weight = 1 / (noise + (LEAST_WIDTH_SPREAD if final else WIDTH_SPREAD) ** 2)
        precision = total(weight) + FRAME_WIDTH_SPREAD**-2
        for _ in range(5):  # Huber's mean, as unresolved pairs look wide
            reach = 2 / np.sqrt(weight)
            offsets = np.clip(measured - self.width[self.frame], -reach, reach)
            self.width += (total(weight * offsets) - self.width / FRAME_WIDTH_SPREAD**2) / precision
        if final:
            self.width *= self.width**2 * precision > 4
            excess = total(weight**2 * ((measured - self.width[self.frame]) ** 2 - 2 * noise))
            scatter = excess / np.maximum(total(weight**2), 1)
            self.spread = np.sqrt(np.clip(scatter, LEAST_WIDTH_SPREAD**2, WIDTH_SPREAD**2))

    def _choose_slope(self, odds: Array) -> list[Array]:
        """Set the slope from these log-probabilities, and return the PSF's errors (ε, η)."""
        variance = self.variance.mean((1, 2), keepdims=True)
        slope, *errors = camera.slope_and_errors(odds, np.sqrt(variance).ravel(), self.gain)
        # In the dark the least step between two values is one photon.
        self.slope = np.maximum(slope, self._step * (variance < self._step**2 / 8))
        return errors

    def _flag_outliers(self) -> None:
        residual = np.where(self.saturated, np.maximum(self.residual, 0), self.residual)
        wild = pixels.outliers(residual, self.total_variance(), self.slope, self.spot.sigma)
        self.valid = ~(self.blank | wild)

    def _leverage(self, total: Array) -> Array:
        """Return the share of each pixel's noise that the emitters' fit absorbs, roughly."""
        leverage = np.zeros(self.data.size)
        size = 2 * math.ceil(3 * self.spot.sigma) + 1
        for emitters, corners, index, inside in self.stamps(self.emitters, self.frame, size):
            root = inside * self.valid.take(index) / np.sqrt(total.take(index))
            jacobian = self.spot.jacobians(emitters, corners, size) * root[:, None]
            basis = np.linalg.qr(jacobian.reshape(len(index), PARAMETERS, -1).swapaxes(1, 2))[0]
            np.add.at(leverage, index.ravel(), (basis**2).sum(2).ravel() * inside.ravel())
        return leverage.reshape(self.data.shape)

    def _glare(self) -> Array:
        """Return the sum of the emitters' peaks, each faded as its diffraction rings would be."""
        glare, sigma = np.zeros(self.data.size), self.spot.sigma
        peaks = self.emitters[:, AMPLITUDE] * self.spot.peak
        bright = (camera.ERRORS[-1, 1] * peaks) ** 2 > self.variance.mean((1, 2))[self.frame] / 4
        offsets = np.arange(-math.ceil(HALO_END * sigma), math.ceil(HALO_END * sigma) + 1)
        pattern = halo(np.hypot(offsets[:, None], offsets) / sigma) * self.spot.peak
        for part, _, index, inside in self.stamps(
            self.emitters[bright], self.frame[bright], len(offsets)
        ):
            np.add.at(glare, index[inside], (part[:, AMPLITUDE, None, None] * pattern)[inside])
        return glare.reshape(self.data.shape)

    def _paint(self, image: Array, emitters: Array, frame: Array, sign: int) -> None:
        size = 2 * math.ceil(max(self.spot.reach, 8 * self.spot.sigma)) + 1
        for part, corners, index, inside in self.stamps(emitters, frame, size):
            light = self.spot.images(part, corners, size)
            np.add.at(image.reshape(-1), index[inside], sign * light[inside])

    def stamps(self, emitters: Array, frame: Array, size: int) -> Iterator[tuple[Array, ...]]:
        """Yield, in parts, the emitters with the corners and pixels of a square about each."""
        if not len(emitters):
            return
        for part in in_parts(np.arange(len(emitters)), PARAMETERS * size**2):
            corners = np.rint(emitters[part, POSITION]).astype(int) - size // 2
            yield emitters[part], corners, *self.boxes(frame[part], corners, size)

    def boxes(self, frame: Array, corners: Array, size: int) -> tuple[Array, Array]:
        """Return the flat indices (n, size, size) of these squares, and which are in the frame."""
        index, inside = spline.boxes(np.c_[frame, corners], (1, size, size), self.data.shape)
        return index[:, 0], inside[:, 0]
