"""How often a microscope tells two emitters apart."""

import math
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from certify import inputs
from certify.display import Result
from certify.errors import InputError
from certify.inputs import Array, Seed
from certify.model.measured_psf import MeasuredPSF
from certify.recovery.localize import closest_in_sigmas
from certify.recovery.microscopy.spot import spot_of
from certify.studies import resolve_trials
from certify.studies.parallel import map_chunks
from certify.studies.resolve_trials import Experiment, Task
from certify.studies.statistics import CONFIDENCE, MAX_TRIALS, binomial_interval

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CHUNK = 50
MOST_COUNTS = 1e9
SEPARATION_RANGE = (1e-3, 256.0)  # in pixels
# The photons needed are sought in this range, by steps of the first factor, to within the second.
SEARCH_RANGE, STRIDE, CLOSE_ENOUGH = (1.0, 1e7), 4.0, 1.25
# Up to this many times `closest`, the doubt about the PSF's shape costs successes.
DOUBTED = 2.0


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Resolvability(Result):
    """What `localize` makes of two equal emitters. Intervals have 95% confidence.

    Attributes:
        separation: Their distance. Every length here is in its unit.
        photons: The expected photons from each.
        trials: The number of frames behind `success` and behind `false_split`.
        success: The share of frames with exactly two emitters found, each near its own.
        success_interval: Its confidence interval.
        false_split: The share in which one emitter, as bright as both, was reported as several.
        false_split_interval: Its confidence interval.
        separation_rmse: The error of the measured separation in the successes; NaN if none.
        separation_crb: The Cramér–Rao bound on that error.
        position_crb: The bound for one emitter of the pair, along one axis.
        closest: The distance below which `localize` reports one emitter, however bright.
        target: The success rate asked for, or None.
        photons_needed: The photons from each emitter that reach it; None if none up to 1e7 do.
        curve: Rows (photons, successes, trials) for every brightness that was tried.
    """

    separation: float
    photons: float
    trials: int
    success: float
    success_interval: tuple[float, float]
    false_split: float
    false_split_interval: tuple[float, float]
    separation_rmse: float
    separation_crb: float
    position_crb: float
    closest: float
    target: float | None
    photons_needed: float | None
    curve: Array

    def headline(self) -> str:
        return (
            f"Two emitters {self.separation:g} apart, of {self.photons:g} photons each, are both "
            f"found in {_rate(self.success, self.success_interval)} of {self.trials:,} frames."
        )

    def rows(self) -> list[tuple[str, str]]:
        measured = (
            "" if math.isnan(self.separation_rmse) else f"; measured {self.separation_rmse:.3g}"
        )
        rows = [
            ("one emitter split", _rate(self.false_split, self.false_split_interval)),
            ("separation error", f"Cramér–Rao bound {self.separation_crb:.3g}{measured}"),
            ("position error", f"Cramér–Rao bound {self.position_crb:.3g} along one axis"),
        ]
        if self.target is not None:
            needed = f"not reached with up to {SEARCH_RANGE[1]:,.0f} photons"
            if self.photons_needed is not None:
                needed = f"about {float(f'{self.photons_needed:.2g}'):,g} photons each"
            rows.append((f"for {100 * self.target:g}% success", needed))
        if self.separation <= self.closest:
            reason = f"a pair closer than {self.closest:.3g} is taken for an error in the PSF"
        elif self.separation < DOUBTED * self.closest and self.success < 1:
            reason = "a pair this close must also be told from one elliptical spot"
        else:
            return rows
        return [*rows, ("limit", f"{reason}; if the PSF is exact, lower closest=")]

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the success rate against the photons."""
        from certify.plots.resolve import plot_resolvability

        return plot_resolvability(self, ax)


def resolve(
    psf: float | MeasuredPSF,
    separation: float,
    photons: float,
    background: float = 0.0,
    read_noise: float = 0.0,
    *,
    target: float | None = 0.9,
    trials: int = 200,
    closest: float | None = None,
    rng: Seed = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Resolvability:
    """Measure how often `localize` finds both of two equal emitters, under shot noise.

    Each frame has its own sub-pixel offset and orientation. A success is exactly two emitters,
    each within half the separation (and 2σ) of its own.

    Args:
        psf: The σ of a Gaussian in pixels, or a `MeasuredPSF` of one plane.
        separation: The distance: in pixels, or in the unit of a measured PSF's `spacing`.
        photons: The expected photons from each emitter.
        background: The expected photons in each pixel.
        read_noise: The standard deviation that the camera adds to a pixel, in photons.
        target: The success rate for which to seek the photons needed; None skips the search.
        trials: The number of frames for each rate.
        closest: As in `localize`, but in the unit of `separation`.
        rng: A seed or generator. The result does not depend on the executor.
        executor: Where to run the frames. By default, long jobs use every core.
        progress: Whether to show progress. By default, on a terminal or in a notebook.
    """
    spot = spot_of(psf)
    pixel = psf.spacing if isinstance(psf, MeasuredPSF) else np.ones(2)
    unit = float(np.sqrt(pixel.prod()))
    closest = None if closest is None else inputs.positive(closest, "closest") / unit
    setup = Experiment(
        psf,
        pixel,
        _separation(separation, unit),
        _counts(inputs.positive(photons, "photons"), "photons"),
        _counts(background, "background"),
        _counts(read_noise, "read_noise"),
        closest,
    )
    trials = inputs.whole(trials, "trials", least=1, most=MAX_TRIALS)
    if target is not None and not (target := inputs.positive(target, "target")) < 1:
        raise InputError(f"target must be a share below 1, such as 0.9; not {target:g}")
    sizes = np.diff(np.r_[0:trials:CHUNK, trials]).tolist()
    seeds = np.random.SeedSequence(inputs.generator(rng).integers(2**63)).spawn(2 * len(sizes))

    def simulate(tasks: list[Task], label: str) -> Array:
        answers = map_chunks(
            resolve_trials.run, tasks, executor=executor, progress=progress, label=label
        )
        return np.concatenate([np.zeros((2, 0)), *answers], axis=1)

    pairs = [Task(setup, size, seed) for size, seed in zip(sizes, seeds, strict=False)]
    singles = [
        Task(setup, size, seed, True) for size, seed in zip(sizes, seeds[::-1], strict=False)
    ]
    counts, errors = simulate(pairs + singles, "Resolving")
    errors = errors[:trials][np.isfinite(errors[:trials])]
    splits = int((counts[trials:] > 1).sum())
    curve = {setup.photons: (len(errors), trials)}

    def rate(brightness: float) -> float:
        """Return the success rate, from the first chunk alone if that is clearly off target."""
        tasks = [task._replace(experiment=replace(setup, photons=brightness)) for task in pairs]
        if brightness not in curve:
            label = f"{brightness:,.0f} photons"
            hits = np.isfinite(simulate(tasks[:1], label)[1])
            low, high = binomial_interval(hits.sum(), len(hits))
            if low <= target <= high:
                hits = np.r_[hits, np.isfinite(simulate(tasks[1:], label)[1])]
            curve[brightness] = (int(hits.sum()), len(hits))
        return curve[brightness][0] / curve[brightness][1]

    needed = None if target is None else _crossing(rate, setup.photons, target)
    separation_crb, position_crb = resolve_trials.cramer_rao(setup)
    return Resolvability(
        separation=setup.separation,
        photons=setup.photons,
        trials=trials,
        success=len(errors) / trials,
        success_interval=_interval(len(errors), trials),
        false_split=splits / trials,
        false_split_interval=_interval(splits, trials),
        separation_rmse=float(np.sqrt(np.mean(errors**2))) if len(errors) else math.nan,
        separation_crb=separation_crb,
        position_crb=position_crb,
        closest=closest_in_sigmas(closest, psf, spot) * spot.sigma * unit,
        target=target,
        photons_needed=needed,
        curve=np.array([(brightness, *curve[brightness]) for brightness in sorted(curve)]),
    )


def _crossing(rate: Callable[[float], float], start: float, target: float) -> float | None:
    """Return where a rising rate meets the target: bracket, bisect, then interpolate."""
    least, most = SEARCH_RANGE
    low = high = start
    while rate(high) < target:
        if high >= most:
            return None
        low, high = high, min(max(high * STRIDE, least), most)
    while rate(low) >= target:
        if low <= least:
            return low
        low, high = max(low / STRIDE, least), low
    while high > CLOSE_ENOUGH * low:
        middle = math.sqrt(low * high)
        low, high = (middle, high) if rate(middle) < target else (low, middle)
    return float(low * (high / low) ** ((target - rate(low)) / (rate(high) - rate(low))))


def _separation(value: object, unit: float) -> float:
    separation, (low, high) = inputs.positive(value, "separation"), SEPARATION_RANGE
    if not low <= separation / unit <= high:
        raise InputError(
            f"separation must be from {low:g} to {high:g} pixels, but {separation:g} is "
            f"{separation / unit:g}: give it in pixels, or in the unit of the PSF's spacing"
        )
    return separation


def _counts(value: object, name: str) -> float:
    count = inputs.positive(value, name, or_zero=True)
    if count > MOST_COUNTS:
        raise InputError(f"{name} must be at most {MOST_COUNTS:g}, not {count:g}")
    return count


def _interval(successes: int, trials: int) -> tuple[float, float]:
    low, high = binomial_interval(successes, trials)
    return float(low), float(high)


def _rate(share: float, interval: tuple[float, float]) -> str:
    return f"{share:.1%} ({CONFIDENCE:.0%} interval {interval[0]:.1%} to {interval[1]:.1%})"
