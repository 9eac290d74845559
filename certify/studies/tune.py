"""`tune`: the τ, grid step and λ that serve a class of signals best."""

import math
from collections.abc import Iterator
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.designs.grid_design import GRID_METHODS
from certify.errors import InputError
from certify.inputs import Seed
from certify.model.grid import Grid, coordinates
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.studies.layout import Layout, checked_shift
from certify.studies.parallel import map_chunks
from certify.studies.parameters import checked_values
from certify.studies.settings import OBJECTIVES, Setting, best_setting, measured
from certify.studies.signals import Signals
from certify.studies.tables import METHOD_NAMES, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

TAUS = (0.4, 0.7, 1.0, 1.3, 1.6)
# Success means the right cell, so a coarser grid asks less. The accuracy wanted bounds the step,
# and these shares of that bound are tried.
STEP_SHARES = (0.35, 0.5, 0.7, 1.0)
USUAL_SPREAD = 2.0
# The share of signals grows with λ until the weakest spike is all but cancelled. Advice at that
# cliff would lose any spike that is a little weaker than stated.
USUAL_RETAINED = 0.25
SEPARATIONS_IN_WIDTHS = (4, 8)
MAX_CANDIDATES, MAX_SAMPLES = 10_000, 100_000
REFINEMENTS, FINALISTS = 2, 3
# The best of many settings is partly lucky. So the finalists compete on a new and larger sample,
# and the winner is measured on a third.
FINAL_FACTOR, FRESH_FACTOR = 4, 8

type Pair = tuple[float, float]  # τ and a step


@dataclass(frozen=True, repr=False, eq=False)
class Tuning(Table):
    """The best setting that was found. Its figures come from signals that the search never saw.

    Attributes:
        tau, step, lam: The setting. τ is None for a method that has none. λ is None if no
            setting recovers anything.
        grid: A grid with that step, for `recover` and `check`.
        share: The share of signals whose support is guaranteed at this one λ under the noise.
        share_interval: Its 95% confidence interval.
        mean_radius: The mean noise radius at this λ, counting 0 for a signal that is lost.
        accuracy: How near its spike a cell's centre had to be. It bounds the steps tried.
        spread: The strongest signal of the class over the weakest.
        retained: About the least share of an amplitude that λ had to leave.
        undecided: The share that rounding left undecided. It is not part of `share`.
        usual: The same figures for τ = 1 and the grid's own step, at their best λ.
        candidates: Every setting tried, with its figures on the search's signals.
    """

    tau: float | None
    step: float
    lam: float | None
    grid: Grid
    share: float
    share_interval: tuple[float, float]
    mean_radius: float
    undecided: float
    objective: str
    method: str
    noise: float
    width: float
    separation: tuple[float, float] | None
    shift: float
    spread: float
    retained: float
    accuracy: float
    usual: Setting
    candidates: tuple[Setting, ...]
    _best: Setting
    _searched: tuple[str, ...]

    def headline(self) -> str:
        method = METHOD_NAMES[self.method]
        if self.lam is None:
            doubt = " Rounding left some undecided." * (self.undecided > 0)
            keep = f", and retain {self.retained:.0%} of the weakest spike" * (self.retained > 0)
            return f"No setting tried lets {method} surely recover these signals{keep}.{doubt}"
        if self.objective == "share" and not self.share:
            return f"At this noise {method} is never sure. It comes nearest at {self._best.name()}."
        return f"Run {method} with {self._best.name()}."

    def rows(self) -> list[tuple[str, str]]:
        apart = "one spike"
        if self.separation is not None:
            apart = "separation " + " to ".join(f"{x:.4g}" for x in dict.fromkeys(self.separation))
        where = "anywhere" if self.shift == 0.5 else f"within {self.shift:g} steps of a grid point"
        strong = f", 1 to {self.spread:g} times the amplitudes" * (self.spread > 1)
        keep = f" that retains {self.retained:.0%} of the weakest spike" * (self.retained > 0)
        rows = [
            ("signals", f"{apart}, {where}{strong}; noise of norm {self.noise:.4g}"),
            ("success", f"the right cells, which places a spike to within {self.step / 2:.3g}"),
            ("best", self._best.figures()),
            ("usual", f"{self.usual.name()}: {self.usual.figures()}"),
            ("grid", f"{self.grid!r}: {self.step / self.width:.3g} widths a step"),
            (
                "searched",
                f"{len(self.candidates)} settings, for the largest {self.objective}{keep}",
            ),
        ]
        return rows + [("note", note) for note in self._notes()]

    def _notes(self) -> Iterator[str]:
        if self.lam is None:
            return
        columns = self.columns()
        ends = [n for n in self._searched if getattr(self, n) in (min(columns[n]), max(columns[n]))]
        if "step" in ends and self.step == max(columns["step"]):
            ends.remove("step")
            yield f"the step is the coarsest tried for an accuracy of {self.accuracy:.3g}"
        if ends:
            yield f"at an end of the values tried: {' and '.join(ends)}"

    def columns(self) -> dict[str, Any]:
        names = ("tau", "step", "lam", "share", "mean_radius", "undecided")
        return {
            name: np.array([getattr(c, name) for c in self.candidates], float) for name in names
        }

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the objective of every setting tried, and mark the best and the usual one."""
        from certify.plots.tune import plot_tuning

        return plot_tuning(self, ax)


def tune(
    operator: Operator,
    grid: Grid | None = None,
    *,
    method: str = "sr-lasso",
    objective: str = "share",
    amplitudes: ArrayLike | None = None,
    spikes: Spikes | None = None,
    separation: ArrayLike | None = None,
    spread: float = USUAL_SPREAD,
    retained: float = USUAL_RETAINED,
    shift: float = 0.5,
    noise: float | None = None,
    tau: ArrayLike | None = None,
    step: ArrayLike | None = None,
    accuracy: float | None = None,
    origin: ArrayLike | None = None,
    axis: int = 0,
    samples: int = 128,
    rng: Seed = 0,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> Tuning:
    """Maximise, over τ, the grid step and one λ, the share of signals that is recovered.

    The signals are one pattern of spikes, of random strength and at random places on the grid.

    Args:
        operator: What is measured.
        grid: The region to cover, and the usual step. By default, `recover`'s grid.
        method: `sr-lasso`, `lasso` or `cbp`.
        objective: `share`, of signals guaranteed under the noise; or `radius`, the mean one.
        amplitudes: Of evenly spaced spikes. By default (1, 1).
        spikes: Your own pattern instead.
        separation: Between neighbours, in the operator's units: one number, or a range
            (low, high). By default that of `spikes`, or else 4 to 8 widths.
        spread: Each signal is the pattern times a factor from 1 to this, log-uniformly.
        retained: About the least share of an amplitude that λ must leave: λ is at most
            1 − retained times the norm of the weakest spike's data. 0 allows any λ.
        shift: Draws each spike towards its grid point, to within this many steps. 0.5 is anywhere.
        noise: The Euclidean norm of the noise. By default 1% of that of the weakest spike's data.
        tau: The value or values to try. By default 0.4 to 1.6, refined about the best.
        step: The value or values to try. By default up to twice `accuracy`.
        accuracy: How near its spike a cell's centre must be. By default half a width, or a quarter
            of the least separation if that is less, but no less than half the grid's own step.
        origin: About where the first spike lies. By default the spikes are centred on the grid.
        axis: In several dimensions, the axis of the spikes' line and of the step.
        samples: The signals on which each setting is tried.
        rng: Their seed.
        executor: Where to run. By default, long jobs use every core.
        progress: Whether to show a bar. By default, on a terminal or in a notebook.
    """
    method = inputs.choice(method, "method", GRID_METHODS)
    objective = inputs.choice(objective, "objective", OBJECTIVES)
    samples = inputs.whole(samples, "samples", least=1, most=MAX_SAMPLES)
    layout = Layout(operator, grid, spikes=spikes, amplitudes=amplitudes, origin=origin, axis=axis)
    apart, generator = _separations(layout, separation), inputs.generator(rng)
    if (spread := inputs.real(spread, "spread")) < 1:
        raise InputError(f"spread is a ratio of 1 or more, not {spread:g}")
    if (retained := inputs.positive(retained, "retained", or_zero=True)) >= 1:
        raise InputError(f"retained is a share below 1, not {retained:g}")
    if step is not None and accuracy is not None:
        raise InputError("give step or accuracy, not both")
    draw = partial(
        Signals.draw, layout, apart, spread, checked_shift(shift), layout.noise(noise), generator
    )
    search, final = draw(samples, even=True), draw(FINAL_FACTOR * samples, even=True)
    fresh = draw(FRESH_FACTOR * samples, even=False)

    has_tau = method == "sr-lasso"
    taus = _values(TAUS if tau is None else tau, "tau")
    taus = taus if has_tau else [0.0]
    usual = float(has_tau), layout.step
    steps = _default_steps(search, apart[0], accuracy) if step is None else _values(step, "step")
    accuracy = steps[-1] / 2 if accuracy is None else float(accuracy)
    if len(taus) * len(steps) > MAX_CANDIDATES:
        raise InputError(f"at most {MAX_CANDIDATES:,} pairs of τ and step are tried")
    run = partial(map_chunks, executor=executor, progress=progress, label="Tuning")
    tried: dict[Pair, Setting] = {}

    def at_best_lam(signals: Signals, pairs: list[Pair]) -> dict[Pair, Setting]:
        best = partial(best_setting, signals, method, objective, retained)
        return dict(zip(pairs, run(best, pairs), strict=True))

    def score(pair: Pair) -> tuple[float, float]:
        return tried[pair].score(objective)

    allowed: list[Pair] = []
    for _ in range(1 + REFINEMENTS):
        pairs = product(taus, map(layout.rounded_step, steps))
        allowed = list(dict.fromkeys([*allowed, *pairs]))
        new = [pair for pair in dict.fromkeys([*allowed, usual]) if pair not in tried]
        tried |= at_best_lam(search, new)
        leader = max(allowed, key=score)
        taus = _halved(taus, leader[0]) if tau is None else taus
        steps = _halved(steps, leader[1]) if step is None else steps
    candidates = tuple(tried[pair] for pair in sorted(tried))

    finalists = list(dict.fromkeys([*sorted(allowed, key=score)[-FINALISTS:], usual]))
    tried |= at_best_lam(final, finalists)
    winner = max((pair for pair in finalists if pair in allowed), key=score)
    best, habit = run(partial(measured, fresh, method), [tried[winner], tried[usual]])
    if usual in allowed and habit.score(objective) > best.score(objective):
        best = habit
    return Tuning(
        **{name: value for name, value in vars(best).items() if name != "signals"},
        grid=fresh.whole_grid(best.step),
        objective=objective,
        method=method,
        noise=search.noise,
        width=layout.width,
        separation=apart if len(layout.pattern.amplitudes) > 1 else None,
        shift=search.shift,
        spread=spread,
        retained=retained,
        accuracy=accuracy,
        usual=habit,
        candidates=candidates,
        _best=best,
        _searched=tuple(
            n for i, n in enumerate(("tau", "step")) if len({p[i] for p in allowed}) > 1
        ),
    )


def _values(given: object, name: str) -> list[float]:
    return np.unique(coordinates(checked_values(given, name), name)).tolist()


def _separations(layout: Layout, given: ArrayLike | None) -> tuple[float, float]:
    if given is None and layout.pattern.separation is not None:
        given = layout.pattern.separation
    if given is None:
        low, high = np.multiply(SEPARATIONS_IN_WIDTHS, layout.width)
        high = max(min(high, 0.75 * layout.room(layout.step)), layout.step)
        return float(min(low, high / 2)), float(high)
    values = _values(given, "separation")
    if len(values) > 2:
        raise InputError("separation must be one number, or a range (low, high)")
    return values[0], values[-1]


def _default_steps(signals: Signals, closest: float, accuracy: float | None) -> list[float]:
    """Return steps up to the coarsest that gives the accuracy and leaves enough cells."""
    layout, axis = signals.layout, signals.layout.axis
    if accuracy is not None:
        bound = 2 * inputs.positive(accuracy, "accuracy")
    else:  # a cell stays empty between two spikes
        apart = closest / 2 if len(layout.pattern.amplitudes) > 1 else math.inf
        bound = max(min(layout.width, apart), layout.step)
    bound = min(bound, signals.coarsest_step())
    if layout.grid.periodic[axis] and layout.rounded_step(bound) > bound * (1 + 1e-9):
        period = layout.grid.stop[axis] - layout.grid.start[axis]
        bound = period / math.ceil(period / bound)
    steps = np.multiply(STEP_SHARES, bound)
    own = [layout.step] if layout.step <= bound else []
    for step in own:
        steps[:-1][np.abs(np.log(steps[:-1] / step)) < 0.15] = step
    return sorted({*steps.tolist(), *own})


def _halved(values: list[float], best: float) -> list[float]:
    """Return the best value, and those halfway to its neighbours."""
    i = int(np.abs(np.subtract(values, best)).argmin())
    neighbours = values[max(i - 1, 0) : i] + values[i + 1 : i + 2]
    return sorted({best, *((best + value) / 2 for value in neighbours)})
