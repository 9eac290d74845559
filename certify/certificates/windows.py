"""The windows of λ in which the support is right.

Each cell's and each spike's term is sampled with its slope, and an interval is split until their
sign pattern is plain.
The two margins' roots are found separately, so a window between them cannot be too thin to see.
The search adds its error bound to each margin: where it finds no window, there is none.
"""

from dataclasses import dataclass

import numpy as np

from certify import arithmetic
from certify.arithmetic import midpoint
from certify.certificates.path import ALIVE, CLEAN, Path
from certify.inputs import Array

FIRST_PARTS = 8
PARTS_A_SPLIT = 4
MAX_SPLITS = 30
MAX_INTERVALS_A_ROW = 400
# The margins are concave in μ while the signs c/λ stand still, so keep those from moving far.
MAX_SIGN_CHANGE = 0.7
MAX_RATIO = 4.0
# Where a group enters or leaves, the margins have a convex kink, behind which a dip or a peak can
# hide. It is fenced into an interval of this relative width, in which the margins move little.
KINK_WIDTH = 1e-3
KINK_SAFETY = 4
# Float64 cannot aim λ at a narrower window, relative to its size.
LEAST_WIDTH = 1e-13
MAX_ROOT_STEPS = 80
# Newton's method converges quadratically, so a step this small leaves an error below 1e-16.
ROOT_STEP = 1e-9
# Edges whose relative error may be larger than this call for more precision.
LARGEST_BLUR = 1e-4


@dataclass(frozen=True)
class Windows:
    """The windows of a batch, in increasing order within each row.

    Attributes:
        row, low, high: One entry a window.
        blur: (rows,) the relative error of a row's edges; ∞ where a window may be missing or false.
        complete: (rows,) whether every sample had a sure sign, so that no window is missing.
    """

    row: Array
    low: Array
    high: Array
    blur: Array
    complete: Array


@dataclass(frozen=True)
class _Nodes:
    """Samples along the second axis; two of them are the ends of an interval."""

    row: Array
    mu: Array
    margins: Array
    errors: Array
    nearest: Array
    change: Array
    rate: Array
    signs: Array
    unsure: Array
    levels: Array
    level_slopes: Array

    def take(self, chosen: Array) -> _Nodes:
        return _Nodes(*(field[chosen] for field in vars(self).values()))

    @property
    def flips(self) -> Array:
        """Which groups or columns enter or leave within each interval."""
        signs = np.sign(self.levels) * (np.abs(self.levels) > self.errors[..., CLEAN, None])
        return np.asarray(signs[:, 0] * signs[:, 1] < 0)

    @property
    def wavers(self) -> Array:
        """Which are on the same side of 0 at both ends, but head across it from one of them."""
        ends = self.levels + self.level_slopes * (self.mu[:, ::-1] - self.mu)[..., None]
        sure = np.abs(self.levels) > self.errors[..., CLEAN, None]
        return np.asarray((sure & (np.sign(ends) != np.sign(self.levels))).any(1) & ~self.flips)

    def levels_at(self, mu: Array) -> Array:
        """Guess the levels at μ (intervals, L), by the tangent at the nearer end."""
        offsets = mu[:, None] - self.mu[..., None]
        tangents = self.levels[:, :, None] + self.level_slopes[:, :, None] * offsets[..., None]
        nearer_left = (offsets[:, 0] < -offsets[:, 1])[..., None]
        return np.where(nearer_left, tangents[:, 0], tangents[:, 1])

    def around(self, inner: _Nodes) -> _Nodes:
        """Put more samples between the two ends of each interval."""
        pairs = list(zip(vars(self).values(), vars(inner).values(), strict=True))[1:]
        return _Nodes(self.row, *(np.concatenate([f[:, :1], g, f[:, 1:]], 1) for f, g in pairs))

    def intervals(self) -> _Nodes:
        row, *fields = vars(self).values()
        pairs = (np.stack([f[:, :-1], f[:, 1:]], 2).reshape(-1, 2, *f.shape[2:]) for f in fields)
        return _Nodes(row.repeat(self.mu.shape[1] - 1), *pairs)


def find_windows(path: Path, bottom: Array, top: Array) -> Windows:
    """Return where both margins are positive, for λ from `bottom` to `top` by row.

    A window that reaches `bottom` is taken to reach 0.
    """
    count = len(top)
    blur, complete = np.zeros(count), np.ones(count, bool)

    def sample(rows: Array, mu: Array, guess: Array | None = None) -> _Nodes:
        probe = path.probe(rows, 1 / mu, guess)
        finite = np.isfinite(probe.margins + probe.errors)
        margins, errors = np.where(finite, probe.margins, 0), np.where(finite, probe.errors, 1)
        unsure = np.asarray((margins > -errors).all(-1) & (margins <= errors).any(-1))
        complete[rows[unsure.any(-1)]] = False
        kept = probe.errors, probe.nearest, probe.change, probe.rate, probe.signs, unsure
        return _Nodes(rows, mu, margins + errors, *kept, probe.levels, probe.level_slopes)

    first_nodes = np.column_stack([1 / top, _between(1 / top, 1 / bottom, FIRST_PARTS), 1 / bottom])
    pending = sample(np.arange(count), first_nodes).intervals()
    found = []
    for splits_left in reversed(range(MAX_SPLITS)):
        excluded, plain = _classify(pending, *_terms(path, pending))
        found.append(pending.take(plain & ~excluded))
        open_ = ~plain & ~excluded
        allowed = MAX_INTERVALS_A_ROW if splits_left else 0
        crowded = np.bincount(pending.row[open_], minlength=count) > allowed
        complete &= ~crowded
        pending = pending.take(open_ & ~crowded[pending.row])
        if not len(pending.row):
            break
        cuts = _cuts(pending)
        inner = sample(pending.row, cuts, pending.levels_at(cuts))
        pending = pending.around(inner).intervals()
    kept = _Nodes(*map(np.concatenate, zip(*(vars(part).values() for part in found), strict=True)))
    row, first, last = _positive_parts(path, kept, blur)
    low = np.where(last >= 1 / bottom[row], 0, 1 / last)
    return Windows(row, low, 1 / first, np.where(complete, blur, np.inf), complete)


def _between(low: Array, high: Array, parts: int) -> Array:
    """Return the points that cut each range into parts of equal ratio."""
    return low[:, None] * (high / low)[:, None] ** (np.arange(1, parts) / parts)


def _cuts(intervals: _Nodes) -> Array:
    """Return where to split each interval: closely around a kink if it has one, or else evenly."""
    left, right = intervals.mu.T
    cuts = _between(left, right, PARTS_A_SPLIT)
    flips = intervals.flips
    kinked = np.flatnonzero(flips.any(-1) & (right - left > KINK_WIDTH * left))
    pick = kinked[:, None], np.arange(2), flips[kinked].argmax(-1)[:, None]
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        steps = np.nan_to_num(intervals.levels[pick] / intervals.level_slopes[pick], nan=np.inf)
    end = np.abs(steps).argmin(-1)
    kink = intervals.mu[kinked, end] - steps[np.arange(len(kinked)), end]
    usable = (kink > left[kinked]) & (kink < right[kinked])
    kinked, kink = kinked[usable], kink[usable]
    low = np.maximum(kink * (1 - 0.4 * KINK_WIDTH), (left[kinked] + kink) / 2)
    high = np.minimum(kink * (1 + 0.4 * KINK_WIDTH), (right[kinked] + kink) / 2)
    longer = np.where(
        low / left[kinked] > right[kinked] / high, low * left[kinked], high * right[kinked]
    )
    cuts[kinked] = np.sort(np.column_stack([low, high, np.sqrt(longer)]))
    return cuts


def _terms(path: Path, intervals: _Nodes) -> tuple[Array, Array, Array]:
    """Return the raised values and slopes (intervals, 2, terms) of single cells and spikes.

    The least of several terms can hide a window between two samples, where no one term can. The
    cells are those nearest to λ at either end. The third array says whose margin a term is part of.
    """
    lam = midpoint(arithmetic.like(path.gram, 1 / intervals.mu))
    cells = intervals.nearest.reshape(len(lam), 1, -1)
    clean = path.cell_margins(intervals.row, lam, intervals.change, intervals.rate, cells)
    alive = path.spike_margins(intervals.levels, intervals.level_slopes)
    values, slopes = (np.concatenate(parts, -1) for parts in zip(clean, alive, strict=True))
    family = np.repeat([CLEAN, ALIVE], [clean[0].shape[-1], alive[0].shape[-1]])
    return values + intervals.errors[..., family], slopes, family


@np.errstate(invalid="ignore", over="ignore")  # a sample that is not finite is unsure
def _classify(
    intervals: _Nodes, values: Array, slopes: Array, family: Array
) -> tuple[Array, Array]:
    """Return the intervals where a term stays negative, and those where the margins are plain.

    A margin is plain where each of its terms stays positive or crosses 0 once, all one way.
    """
    left, right = intervals.mu.T
    a, b, width = values[:, 0], values[:, 1], (right - left)[:, None]
    reaches = slopes * width[:, None]
    # How far each end's tangent rises above the chord: both are ≥ 0 for a concave term.
    rise_a, rise_b = reaches[:, 0] - (b - a), (b - a) - reaches[:, 1]
    defect = np.maximum(-np.minimum(rise_a, rise_b), 0)
    rise_a, rise_b = (1.25 * np.maximum(rise, 0) + defect + 1e-300 for rise in (rise_a, rise_b))
    peak = a + (b - a + rise_a) * (rise_b / (rise_a + rise_b))

    # Across a kink, each end's tangent bounds only its own side, which may be the whole interval.
    # Between two kinks neither does, and a spike that comes and goes adds two of its own. Only
    # the movement of the signs then limits a term.
    kinks = (intervals.flips.sum(-1) + 2 * intervals.wavers.sum(-1))[:, None]
    kinked, turn = kinks > 0, np.abs(intervals.signs[:, 1] - intervals.signs[:, 0]).max(-1)
    across = np.maximum(a + np.maximum(reaches[:, 0], 0), b - np.minimum(reaches[:, 1], 0))
    peak = np.where(kinked, np.maximum(peak, across), peak)
    peak = peak + (kinks > (family == CLEAN)) * turn[:, None]
    rising, falling, negative = (a <= 0) & (b > 0), (a > 0) & (b <= 0), (a <= 0) & (b <= 0)
    swing = KINK_SAFETY * np.maximum(np.abs(reaches[:, 0]), np.abs(reaches[:, 1]))
    fenced = (rising | falling | (np.minimum(a, b) > swing)) & (width <= KINK_WIDTH * left[:, None])
    # A spike's own term is convex where it crosses 0, at every scale, but it is monotone there.
    monotone = (kinks == 1) & (reaches * (b - a)[:, None] > 0).all(1)
    straight = monotone | (1.5 * defect < np.abs(a) + np.abs(b))
    simple = (~negative & (~kinked | fenced) & straight).all(-1)
    for terms in (family == CLEAN, family == ALIVE):
        simple &= ~(rising[:, terms].any(-1) & falling[:, terms].any(-1))

    steady = (turn <= MAX_SIGN_CHANGE) & (right <= MAX_RATIO * left)
    # Where rounding hides a sign, splitting would only sample the rounding.
    final = (right - left <= LEAST_WIDTH / 2 * left) | intervals.unsure.any(-1)
    dead = (intervals.margins <= 0).all(1).any(-1)
    return (final & dead) | (steady & (negative & (peak < 0)).any(-1)), final | (steady & simple)


def _positive_parts(path: Path, intervals: _Nodes, blur: Array) -> tuple[Array, Array, Array]:
    """Return (row, first μ, last μ) of the windows in these plain intervals. Updates `blur`."""
    positive = intervals.margins > 0
    index, margin = np.nonzero(positive[:, 0] != positive[:, 1])
    rows = intervals.row[index]
    ends = intervals.margins[index, :, margin]
    roots, bias = _roots(path, intervals.take(index), ends, margin)
    rising = positive[index, 1, margin]
    first, last = intervals.mu.T.copy()
    np.maximum.at(first, index[rising], roots[rising])
    np.minimum.at(last, index[~rising], roots[~rising])

    # The roots found lie outside the true ones by `bias`: take it back where they are edges.
    opened = first < last
    edge = opened[index] & (roots == np.where(rising, first[index], last[index]))
    np.maximum.at(blur, rows[edge], bias[edge])
    order = np.flatnonzero(opened)[np.lexsort((-first[opened], intervals.row[opened]))]
    starts = np.ones(len(order), bool)
    starts[1:] = (np.diff(intervals.row[order]) != 0) | (last[order][1:] != first[order][:-1])
    sharp = edge & (bias < 1e-3)
    first[index[sharp & rising]] *= 1 + bias[sharp & rising]
    last[index[sharp & ~rising]] *= 1 - bias[sharp & ~rising]

    row, last, first = (
        intervals.row[order][starts],
        last[order][starts],
        first[order][np.roll(starts, -1)],
    )
    wide = last - first > LEAST_WIDTH * first
    return row[wide], first[wide], last[wide]


def _roots(path: Path, brackets: _Nodes, ends: Array, margin: Array) -> tuple[Array, Array]:
    """Return each raised margin's root in its bracket, and its relative distance from the true."""
    rows, (low, high) = brackets.row, brackets.mu.T.copy()
    rising = ends[:, 1] > 0
    roots = low + (high - low) * (ends[:, 0] / (ends[:, 0] - ends[:, 1]))
    bias = np.full(len(rows), np.inf)
    moved = high - low
    going, guess = np.arange(len(rows)), brackets.levels_at(roots[:, None])
    for _ in range(MAX_ROOT_STEPS):
        if not len(going):
            break
        here = roots[going]
        probe = path.probe(rows[going], 1 / here[:, None], guess[going])
        pick = np.arange(len(going)), 0, margin[going]
        error, slope = probe.errors[pick], probe.slopes[pick]
        value = probe.margins[pick] + error
        beyond = (value > 0) == rising[going]
        low[going], high[going] = (
            np.where(beyond, low[going], here),
            np.where(beyond, here, high[going]),
        )
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            newton = here - value / slope
            bias[going] = np.nan_to_num(error / np.abs(slope * here), nan=np.inf, posinf=np.inf)
        step = np.abs(newton - here)
        close = step <= np.maximum(ROOT_STEP, np.minimum(bias[going], 1e-3) / 100) * here
        trusted = close | (
            (newton > low[going]) & (newton < high[going]) & (step < 0.9 * moved[going])
        )
        there = np.where(trusted, newton, (low[going] + high[going]) / 2)
        roots[going] = np.clip(there, low[going], high[going])
        moved[going] = np.abs(there - here) * np.where(trusted, 1, 2)
        guess[going] = probe.levels + probe.level_slopes * (roots[going] - here)[:, None, None]
        going = going[~close & (high[going] - low[going] > LEAST_WIDTH / 10 * here)]
    return roots, bias
