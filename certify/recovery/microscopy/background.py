"""The slowly varying light under the emitters."""

import math
from functools import cache

import numpy as np

from certify.inputs import Array, frozen
from certify.recovery.microscopy.camera import weighted_mean

# Knots 12σ apart take up under a tenth of a spot. Closer ones are used where a frame needs them.
KNOT_SIGMAS = (12.0, 8.0, 5.5)
# No spot fills a square of this many σ a side.
OPENING_SIGMAS = 8.0
# Noise alone moves the lower envelope by less than this many deviations of the calmed frame.
ENVELOPE_NOISE = 0.9
# Crowded emitters move it by less than this share of the light that is typical there.
ENVELOPE_CROWD = 0.4
# A frame has sharp steps if taking them off leaves less than this share of the spline's misfit.
STEP_SHARE = 0.7
# On a hill the background takes frequencies up to this, times 1/σ; differences of this order
# make the cut steep enough to follow a hill 2.5σ wide to about 1%.
CUTOFF, ORDER = 1.3, 4
# In σ: a hill reaches so far from where it was noticed, and fades out over the second length.
HILL_REACH, HILL_FADE = 7.0, 6.0


class Background:
    """A tensor-product spline under each frame, with its sharp steps and narrow hills added.

    Attributes:
        level: The background (f, rows, columns).
        clutter: The variance that stands for structure which the spline cannot follow.
        hilly: From 0 to 1, how far the level is free to take any shape that is wider than a spot.
        fineness: Which of `KNOT_SIGMAS` each frame has.
        sigma: The unit of those lengths: the spot's σ, but at least a pixel.
    """

    def __init__(self, frames: Array, sigma: float) -> None:
        self.sigma = max(sigma, 1.0)
        self._bases = [
            [_orthonormal_splines(length, knots * self.sigma) for length in frames.shape[1:]]
            for knots in KNOT_SIGMAS
        ]
        self.fineness = np.zeros(len(frames), int)
        self._steps, self._hills = self._sharp_steps(frames), np.zeros(frames.shape)
        frames = frames - self._steps
        # The envelope is wrong in the corners of a steep slope, so its best plane comes off first.
        rows, columns = (np.linalg.qr(np.vander(np.arange(n), 2))[0] for n in frames.shape[1:])
        self.level = rows @ (rows.T @ lower_envelope(frames, self.sigma) @ columns) @ columns.T
        self.level += self._smooth(lower_envelope(frames - self.level, self.sigma)) + self._steps
        self.clutter = np.zeros(frames.shape)
        self.hilly = np.zeros(frames.shape, np.float32)

    @property
    def share(self) -> Array:
        """The share (f, 1, 1) of white noise that each frame's spline takes up."""
        shares = [math.prod(b.shape[1] / b.shape[0] for b in pair) for pair in self._bases]
        return np.take(shares, self.fineness)[:, None, None]

    def learn(self, residual: Array, weights: Array, variance: Array, pull: Array | float) -> None:
        """Take up the residual: from below to choose the knots, then through its middle.

        `weights`, from 0 to 1, scale it to the background's noise. A pixel above the spline draws
        it up by no more than `pull` deviations.
        """
        from scipy import ndimage

        frames = self.level + residual
        hilly = np.flatnonzero(self.hilly.any((1, 2)))
        self._follow_hills(hilly, residual[hilly])
        calmed = self.level + weights * (frames - self.level)
        self.fineness[:] = 0
        added = self._steps + self._hills
        self.level = self._smooth(self.level - added) + added
        rough = np.arange(len(frames))
        ripple = np.zeros(frames.shape)
        side = 2 * round(OPENING_SIGMAS * self.sigma) + 1
        for fineness in range(len(KNOT_SIGMAS)):
            self.fineness[rough] = fineness
            rest = calmed[rough] - self.level[rough]
            envelope = lower_envelope(rest, self.sigma)
            followed = self._project(envelope, fineness)
            self.level[rough] += followed
            crowd = ndimage.uniform_filter(np.sqrt(np.abs(rest - envelope)), (1, side, side)) ** 2
            harmless = np.maximum(
                (ENVELOPE_NOISE / _calm_side(self.sigma)) ** 2 * variance[rough],
                (ENVELOPE_CROWD * crowd) ** 2,
            )
            squares = ndimage.uniform_filter((envelope - followed) ** 2, (1, side, side))
            ripple[rough] = squares - harmless
            rough = rough[(squares / harmless).mean((1, 2)) > 1]
            if not len(rough):
                break
        ripple = np.maximum(ripple, 0)
        bound = pull * np.sqrt(variance + ripple)
        for _ in range(6):
            self.level += self._smooth(np.clip(weights * (frames - self.level), -3 * bound, bound))
        # The spline rings around a high hill, so the level is set free wherever it still ripples.
        ringing = ripple[hilly] / (ripple[hilly] + variance[hilly])
        self.hilly[hilly] = np.maximum(self.hilly[hilly], ringing)
        self._follow_hills(hilly, frames[hilly] - self.level[hilly])
        # A ripple is shared by all the pixels of a spot, so it does not average out.
        self.clutter = 4 * math.pi * self.sigma**2 * ripple

    def patterns(self, size: int, degree: int, free: Array) -> Array:
        """Return polynomials (n, m, size²) that stand for the level's error in n windows.

        They have this degree, or in the `free` windows that which can follow a hill.
        """
        usual = _polynomials(size, degree)
        if not free.any():
            return np.broadcast_to(usual, (len(free), *usual.shape))
        bent = _polynomials(size, max(round(CUTOFF * size / 2 / self.sigma), degree))
        return bent * (free[:, None] | (np.arange(len(bent)) < len(usual)))[..., None]

    def add_hills(self, at: tuple[Array, ...], residual: Array) -> None:
        """Set the level free around these pixels (frame, row, column), and take up the residual."""
        from scipy import ndimage

        elsewhere, frames = np.ones(self.level.shape, bool), np.unique(at[0])
        elsewhere[at] = False
        for frame in frames:
            beyond = ndimage.distance_transform_edt(elsewhere[frame]) / self.sigma - HILL_REACH
            free = (1 + np.cos(np.pi * np.clip(beyond / HILL_FADE, 0, 1))) / 2
            self.hilly[frame] = np.maximum(self.hilly[frame], free)
        self._follow_hills(frames, residual[frames])

    def _follow_hills(self, frames: Array, residual: Array) -> None:
        """Take up the smooth part of these frames' residual where the level is free."""
        if len(frames):
            # Smoothed afresh: adding up smoothed residuals would let ever finer shapes in.
            before = self._hills[frames]
            change = low_pass(self.hilly[frames] * (residual + before), self.sigma) - before
            self._hills[frames] += change
            self.level[frames] += change

    def _sharp_steps(self, frames: Array) -> Array:
        """Return each frame's steps, or 0. Unlike a dark spot, a step shows from above too."""
        steps = self._steps_below(frames)
        rows = np.flatnonzero(steps.any((1, 2)))
        if len(rows):
            steps[rows] *= self._steps_below(-steps[rows]).any((1, 2), keepdims=True)
        return steps

    def _steps_below(self, frames: Array) -> Array:
        """Return the opening of each frame whose edges it follows far better than a spline can."""
        steps = opening(frames, self.sigma)
        rest, sharp = (x - self._project(x, len(KNOT_SIGMAS) - 1) for x in (frames, steps))
        # The opening lies lower where the noise is larger, so the height of the steps is refitted.
        height = weighted_mean(rest / np.where(sharp == 0, 1, sharp), sharp**2)
        plain, stepped = (
            np.abs(x).mean((1, 2), keepdims=True) for x in (rest, rest - height * sharp)
        )
        return steps * height * (stepped < STEP_SHARE * plain)

    def _project(self, frames: Array, fineness: int) -> Array:
        rows, columns = self._bases[fineness]
        return rows @ (rows.T @ frames @ columns) @ columns.T

    def _smooth(self, frames: Array) -> Array:
        smooth = np.empty(frames.shape)
        for fineness in np.unique(self.fineness):
            chosen = self.fineness == fineness
            smooth[chosen] = self._project(frames[chosen], fineness)
        return smooth


@cache
def _polynomials(size: int, degree: int) -> Array:
    """Return a basis (m, size²) of the polynomials on a window, by rising degree."""
    along = np.polynomial.legendre.legvander(np.linspace(-1, 1, size), degree).T
    terms = [np.outer(along[n - k], along[k]) for n in range(degree + 1) for k in range(n + 1)]
    return frozen(np.reshape(terms, (-1, size**2)))


def low_pass(frames: Array, sigma: float) -> Array:
    """Return what is wider than a spot, by Whittaker's smoother, which has no bias at a border."""
    from scipy.linalg import solveh_banded

    stiffness = (2 * math.sin(CUTOFF / sigma / 2)) ** (-2 * ORDER)
    stencil = np.diff(np.eye(ORDER + 1), ORDER)[:, 0]
    for _ in range(2):
        length = frames.shape[2]
        # The lower bands of I + stiffness·DᵀD, where D takes differences.
        bands = np.zeros((ORDER + 1, length))
        for lag, band in enumerate(bands):
            products = stencil[lag:] * stencil[: ORDER + 1 - lag]
            band[: length - lag] = stiffness * np.convolve(products, np.ones(length - ORDER))
        bands[0] += 1
        lines = solveh_banded(bands, frames.reshape(-1, length).T, lower=True, check_finite=False)
        frames = lines.T.reshape(frames.shape).swapaxes(1, 2)
    return frames


def lower_envelope(frames: Array, sigma: float) -> Array:
    """Return a level that passes under every spot, however bright. It is a little too low."""
    from scipy import ndimage

    return opening(ndimage.uniform_filter(frames, (1, _calm_side(sigma), _calm_side(sigma))), sigma)


def opening(frames: Array, sigma: float) -> Array:
    """Return the highest level under the frames that is made of squares wider than a spot."""
    from scipy import ndimage

    half = min(round(OPENING_SIGMAS * sigma / 2), (min(frames.shape[1:]) - 1) // 2)
    # The square may overhang one border, to climb a slope; over two it would climb a spot.
    padded = np.pad(frames, [(0, 0), (half, half), (half, half)], "edge")
    ends = np.r_[:half, -half:0]
    padded[:, ends[:, None], ends] = -np.inf
    opened = ndimage.grey_opening(padded, (1, 2 * half + 1, 2 * half + 1), mode="nearest")
    return opened[:, half:-half, half:-half]


def _calm_side(sigma: float) -> int:
    """Return the side of the square over which noise is averaged before the envelope is taken."""
    return 2 * round(sigma) + 1


def _orthonormal_splines(length: int, spacing: float) -> Array:
    """Return a basis of quadratic splines; of lines or constants along a short axis."""
    pieces = max(round(length / spacing), 1)
    x = (np.arange(length) + 0.5)[:, None] / length * pieces
    if pieces == 1:
        return np.linalg.qr(x ** np.arange(1 + min(2, int(3 * length / spacing))))[0]
    u = np.abs(x + 0.5 - np.arange(pieces + 2))
    return np.linalg.qr(np.maximum(1.5 - u, 0) ** 2 - 3 * np.maximum(0.5 - u, 0) ** 2)[0]
