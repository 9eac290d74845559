"""The λ in each window at which the guaranteed noise radius is largest."""

from dataclasses import dataclass

import numpy as np

from certify.certificates.path import Path
from certify.certificates.radius import noise_radii
from certify.certificates.windows import Windows
from certify.inputs import Array

# The search ends when concavity leaves no more than this share to gain.
RADIUS_TOLERANCE = 1e-4
# Or this share, if only the falling side is concave.
CONVEX_TOLERANCE = 0.02
# A second trial, this far along the way to the kink, keeps the rising chord near it.
SHORT_OF_KINK = 0.85
# Where the chords do not meet: how far along the left interval to try, and along the right one.
BLIND_SHARES = (0.8, 0.4)
MAX_SEARCH_ROUNDS = 24


@dataclass(frozen=True)
class Choice:
    """The best λ in each window, the radius there, and `Radii.blur` near there."""

    lam: Array
    radius: Array
    blur: Array


def best_lams(path: Path, windows: Windows) -> Choice:
    """Maximise the radius in each window.

    It is about concave, with a kink at its top. Chords on either side of the best sample then
    bound it from above, and meet near the kink: exactly on it for the Lasso.
    """
    # C-BP's radius dips to 0 wherever a cell changes columns, so it has several tops.
    parts = 24 if path.nonnegative else 6
    lam = windows.low[:, None] + np.outer(windows.high - windows.low, np.arange(parts + 1) / parts)
    radius = np.zeros(lam.shape)
    radius[:, 1:-1], blur = noise_radii(path, windows.row, lam[:, 1:-1])
    blur = blur[np.arange(len(blur)), radius[:, 1:-1].argmax(-1)]
    lam, radius = (np.pad(v, ((0, 0), (1, 1)), constant_values=np.nan) for v in (lam, radius))
    lam, radius = _around_best(lam, radius)
    going = np.flatnonzero(radius[:, 2] > 0)
    for _ in range(MAX_SEARCH_ROUNDS):
        trials, hope = _kinks(lam[going], radius[going])
        more = hope > radius[going, 2] * (1 + RADIUS_TOLERANCE)
        going, trials = going[more], trials[more]
        if not len(going):
            break
        values = noise_radii(path, windows.row[going], trials).values
        pairs = ((lam, trials), (radius, values))
        merged = [np.column_stack([old[going], new]) for old, new in pairs]
        # A NaN stands past a window's edge, and stays at its end.
        order = np.where(np.isnan(merged[0]), [-np.inf] * 2 + [np.inf] * 5, merged[0]).argsort()
        merged = [np.take_along_axis(field, order, -1) for field in merged]
        lam[going], radius[going] = _around_best(*merged)
    return Choice(lam[:, 2], radius[:, 2], blur)


def _around_best(lam: Array, radius: Array) -> tuple[Array, Array]:
    """Keep the best inner sample, and two on each side."""
    stencil = radius[:, 2:-2].argmax(-1)[:, None] + np.arange(5)
    return np.take_along_axis(lam, stencil, -1), np.take_along_axis(radius, stencil, -1)


def _kinks(lam: Array, radius: Array) -> tuple[Array, Array]:
    """Return two λ to try on the more hopeful side of the best sample, and the most to hope for."""
    with np.errstate(divide="ignore", invalid="ignore"):
        widths = np.diff(lam)
        slopes = np.diff(radius) / widths
        before, own, after = slopes[:, :2], slopes[:, 1:3], slopes[:, 2:]
        share = (own - after) / (before - after)
        # Past a window's edge there is no chord, and the other one bounds the whole interval.
        from_left, from_right = np.maximum(before, own), np.minimum(after, own)
        under_both = from_left * np.nan_to_num(share, nan=1).clip(0, 1)
        under_right = own - from_right
        hope = radius[:, 1:3] + np.where(np.isnan(before), under_right, under_both) * widths[:, 1:3]
        # The rising side is the best of several bounds, so it may be convex.
        boldest = radius[:, 1:3] + under_right * widths[:, 1:3]
        hope = np.fmax(hope, boldest / (1 + CONVEX_TOLERANCE))
    side = np.arange(len(lam)), np.nan_to_num(hope).argmax(-1)
    share = np.where((share > 1e-3) & (share < 1 - 1e-3), share, BLIND_SHARES)[side]
    trials = lam[:, 1:3][side][:, None] + np.outer(share * widths[:, 1:3][side], [SHORT_OF_KINK, 1])
    return trials, np.nan_to_num(hope[side])
