"""The windows' verdict on one configuration: its figures, its reason, and the solver's opinion."""

from dataclasses import dataclass, replace

import numpy as np

from certify import arithmetic
from certify.arithmetic import FLOAT_BITS, to_float
from certify.certificates import adversary
from certify.certificates.analysis import Analysis
from certify.certificates.case import Case, Noise
from certify.certificates.confirmation import confirm, seeded_noise
from certify.certificates.path import ALIVE, CLEAN, Path, Probe
from certify.certificates.radius import Sensitivity
from certify.certificates.report import describe_windows
from certify.certificates.windows import LARGEST_BLUR
from certify.designs.base import Observation
from certify.display import point
from certify.inputs import Array

SHOWN_CELLS = 8
NOISE_SHARE = 0.5
# A no is explained by a scan of λ, refined until neighbours have this ratio where a spike vanishes.
SCAN_POINTS, SCAN_RATIO = 12, 0.85
# The sure part of a blurred window is found by cutting the way to each edge into parts, repeatedly.
EDGE_PARTS, EDGE_ROUNDS = 16, 6
NOT_RUN = "not run: there is no verdict to confirm"


@dataclass(frozen=True)
class Outcome:
    """The fields of a `Report` that follow from the windows."""

    recoverable: bool | None
    reason: str
    windows: tuple[tuple[float, float], ...] = ()
    lam: float | None = None
    noise_radius: float = 0.0
    breaking_noise: float | None = 0.0
    retained: float | None = None
    confirmed: bool | None = None
    _breaking: Noise | None = None
    _confirmation: str = NOT_RUN


def shared_cell(case: Case) -> Outcome:
    """Return the no of two spikes in one cell."""
    cells, counts = np.unique(case.cells, return_counts=True)
    cell = cells[counts.argmax()]
    first, second = case.spikes.points[case.cells == cell][:2]
    reason = (
        f"The spikes at x = {point(first)} and x = {point(second)} share a cell, that of x = "
        f"{point(case.design.grid.at(cell))}, which can hold only one: refine the grid."
    )
    outcome = Outcome(False, reason)
    if not case.lam_max > 0:
        return outcome
    return _confirmed(outcome, case, case.observation, case.lam_max / 2, False, 1.0, 1.0, "")


def undecided(case: Case, analysis: Analysis) -> Outcome:
    """Say why the last precision leaves the verdict open."""
    if analysis.bits == FLOAT_BITS:
        reason = (
            "Rounding hides whether there is a window in float64, and the problem is too large "
            "for more."
        )
    elif not analysis.inverse.known[0]:
        reason = f"Rounding hides whether there is a window even at {analysis.bits} bits."
    else:
        reason = (
            _tie(case, analysis) or "The search found no window, but could not rule out every λ."
        )
    return Outcome(None, reason, breaking_noise=None)


def _tie(case: Case, analysis: Analysis) -> str | None:
    """Name what may give the problem several minimisers, at a λ that nothing else rules out."""
    windows = analysis.recovery.windows
    if not len(windows.row):
        return None
    low = np.maximum(windows.low, 1e-6 * windows.high)
    lam = np.geomspace(low, windows.high, SCAN_POINTS)[1:-1].reshape(1, -1)
    probe = analysis.path.probe(np.array([0]), lam)
    margins, errors = probe.margins[0], probe.errors[0]
    possible = (margins > -errors).all(-1)
    if len(tied := np.flatnonzero(possible & (margins <= errors)[:, CLEAN])):
        cell = point(case.design.grid.at(probe.culprits[0, tied[0], CLEAN]))
        cause = f"the cell at x = {cell} is exactly on the point of entering"
    elif possible.any() and analysis.inverse.singular[0]:
        cause = "the spikes' cells can stand in for one another"
    elif (alias := analysis.supports.aliases[0]) >= 0:
        cause = f"the cell at x = {point(case.design.grid.at(alias))} has a spike's atom too"
    else:
        return None
    return (
        f"At best, {cause}, as with aliases or too few measurements. The minimiser need not be "
        "unique, so the support may depend on the solver."
    )


def without_window(case: Case, analysis: Analysis) -> Outcome:
    """Return the no of a configuration with no window, naming the spike and the cell at fault."""
    path, top = analysis.path, analysis.span[1][0]
    bottom = min(max(analysis.settled_lam[0], path.resolved_lam[0]), top / 10)
    lam, probe, first = _first_alive(path, top, bottom)
    spike = point(case.spikes.points[probe.culprits[0, first - 1, ALIVE]])
    if first < len(lam):
        false = point(case.design.grid.at(probe.culprits[0, first, CLEAN]))
        reason = (
            f"As λ grows, the spike at x = {spike} vanishes "
            f"before the false one at x = {false} does."
        )
    else:
        reason = f"The spike at x = {spike} is lost at every λ that holds off false spikes."
    # The solver is asked where the verdict is plainest, near the λ at which the spike vanishes.
    near = slice(first, first + 2) if first < len(lam) else slice(1, None)
    margins = -probe.margins[0, near].min(-1)
    shown = int(margins.clip(max=1).argmax())
    lam, margin = lam[near][shown] * analysis.supports.scale[0], margins[shown]
    return _confirmed(
        Outcome(False, reason), case, case.observation, lam, False, margin, _growth(path), ""
    )


def _first_alive(path: Path, top: float, bottom: float) -> tuple[Array, Probe, int]:
    """Return falling λ, their margins, and the first that keeps every spike (or their count)."""
    lam = top * (bottom / top) ** (np.linspace(0, 1, SCAN_POINTS) ** 2)
    while True:
        probe = path.probe(np.array([0]), lam[None])
        alive = probe.margins[0, :, ALIVE] > probe.errors[0, :, ALIVE]
        first = int(alive.argmax()) if alive.any() else len(lam)
        if first == len(lam) or lam[first] > SCAN_RATIO * lam[first - 1]:
            return lam, probe, first
        lam = np.geomspace(lam[first - 1], lam[first], SCAN_POINTS)


def with_window(
    case: Case, analysis: Analysis, noise_norm: float | None, rng: np.random.Generator
) -> Outcome:
    """Return the verdict on a configuration that has a window."""
    path, found, scale = analysis.path, analysis.recovery, float(analysis.supports.scale[0])
    lam, radius = float(found.lam[0]), float(found.radius[0])
    edges = list(zip(found.windows.low.tolist(), found.windows.high.tolist(), strict=True))
    sure = edges if found.windows.blur[0] <= LARGEST_BLUR else [_sure_part(path, edges, lam)]
    windows = tuple((low * scale, high * scale) for low, high in sure)
    at = Sensitivity(path, np.array([[lam]]))
    probe, directions = at.probe, adversary.worst_directions(at)
    breaking = adversary.breaking_noise(path, lam, radius, directions)
    outcome = Outcome(
        recoverable=True,
        reason=f"Every λ in {describe_windows(windows)} returns exactly the spikes' cells.",
        windows=windows,
        lam=lam * scale,
        noise_radius=radius * scale,
        breaking_noise=None,
        retained=_retained(path, probe),
    )
    if breaking is not None:
        noise = directions.in_floats(analysis, breaking[1])
        outcome = replace(outcome, breaking_noise=breaking[0] * scale, _breaking=noise)

    if noise_norm is None or noise_norm < radius * scale:
        if noise_norm is not None:
            reason = (
                f"At λ = {lam * scale:.6g}, no noise of norm {noise_norm:g} changes the support."
            )
            outcome = replace(outcome, reason=reason)
        noise = seeded_noise(case, directions.cells, path.columns.is_complex, rng)
        data = case.with_noise(noise, NOISE_SHARE * radius * scale)
        margin = (1 - NOISE_SHARE) * probe.margins.min()
        how = " under seeded noise of half the radius"
        return _confirmed(outcome, case, data, lam * scale, True, margin, _growth(path), how)

    if not adversary.defeats_every_lam(path, edges, lam, noise_norm / scale):
        reason = (
            f"A noise norm of {noise_norm:g} is past the guaranteed radius, {radius * scale:.4g}, "
            "yet no noises of that norm were found that defeat every λ."
        )
        return replace(outcome, recoverable=None, reason=reason)
    reason = f"At every λ, some noise of norm at most {noise_norm:g} changes the support."
    outcome = replace(outcome, recoverable=False, reason=reason)
    if breaking is None or outcome._breaking is None:
        return outcome
    norm = min(noise_norm / scale, 1.05 * breaking[0])
    noisy = directions.added_to(path, np.array([breaking[1]]), np.array([norm]))
    margin = -noisy.probe(np.array([0]), np.array([[lam]])).margins.min()
    data, how = (
        case.with_noise(outcome._breaking, norm * scale),
        f" under a noise of norm {norm * scale:.4g}",
    )
    return _confirmed(outcome, case, data, lam * scale, False, margin, _growth(path), how)


def _sure_part(path: Path, edges: adversary.Intervals, lam: float) -> tuple[float, float]:
    """Return the stretch of the window around λ on which rounding leaves no doubt."""
    sure, doubtful = np.full(2, lam), np.array(next(w for w in edges if w[0] <= lam <= w[1]))
    for _ in range(EDGE_ROUNDS):
        trials = np.linspace(sure, doubtful, EDGE_PARTS + 1, axis=1)
        probe = path.probe(np.zeros(2, int), trials[:, 1:-1])
        steps = np.logical_and.accumulate((probe.margins > probe.errors).all(-1), axis=1).sum(1)
        sure, doubtful = trials[[0, 1], steps], trials[[0, 1], steps + 1]
    return tuple(sure.tolist())


def _retained(path: Path, probe: Probe) -> float:
    """Return the least share of an amplitude that is left in the minimiser."""
    target = to_float(path.target[0])
    z = target + to_float(probe.change).reshape(target.shape)
    if path.nonnegative:
        return float((z.sum(-1) / target.sum(-1)).min())
    amplitude = slice(2 if path.columns.is_complex else 1)
    return float((arithmetic.norm(z[:, amplitude]) / arithmetic.norm(target[:, amplitude])).min())


def _growth(path: Path) -> float:
    """Return how much a force on the support can move a margin."""
    growth = 1 + path.columns.largest_norm * path.conditioning[0]
    return float(np.sqrt(path.gram.shape[-1]) * growth**2)


def _confirmed(
    outcome: Outcome,
    case: Case,
    data: Observation,
    lam: float,
    expect: bool,
    margin: float,
    growth: float,
    how: str,
) -> Outcome:
    confirmed, support = confirm(
        case, data, lam, expect=expect, margin=min(margin, 1), growth=growth
    )
    if support is None:
        return replace(outcome, _confirmation="cannot confirm: the margin is below its accuracy")
    cells = ", ".join(point(x) for x in case.design.grid.at(support[:SHOWN_CELLS]))
    cells = f"the cells at {cells}{', …' * (len(support) > SHOWN_CELLS)}" if cells else "no cell"
    opinion = "confirms" if confirmed else "contradicts this"
    text = f"{opinion}: at λ = {lam:.6g}{how} it returns {cells}"
    if confirmed:
        return replace(outcome, confirmed=True, _confirmation=text)
    reason = f"The prediction and the full solver disagree. The prediction was: {outcome.reason}"
    return replace(outcome, recoverable=None, reason=reason, confirmed=False, _confirmation=text)
