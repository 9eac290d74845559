"""`phase_diagram`: where recovery holds, over one or two parameters."""

from concurrent.futures import Executor
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.designs.grid_design import GRID_METHODS
from certify.errors import InputError
from certify.inputs import Array, FileName, Seed
from certify.model.grid import Grid, coordinates
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.studies import store
from certify.studies.layout import Layout
from certify.studies.parallel import map_chunks
from certify.studies.parameters import checked_parameters, with_defaults
from certify.studies.statistics import MAX_TRIALS, binomial_interval
from certify.studies.sweep import Sweep
from certify.studies.tables import METHOD_NAMES, UNGUARANTEED, Table, tally, tristates, words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

PENDING = "pending"
# By the number of axes: enough points to see the trend, few enough to read.
TRIAL_POINTS = {1: 20, 2: 8}


@dataclass(frozen=True, repr=False, eq=False)
class PhaseDiagram(Table):
    """Verdicts over a sweep. Arrays have one axis a swept parameter, in the order of `axes`.

    `ic_holds` and `recoverable` are True for a sure yes. A sure no is `~recoverable & decided`.
    Without windows, `recoverable` and the fields after it are None.

    Attributes:
        axes: The values of each swept parameter.
        fixed: The values of the others, defaults included.
        problem: The whole description, as the sweep's file holds it.
        done: False where an interrupted sweep has not yet been.
        ic_value, ic_margin, ic_holds, ic_decided: As `check_many` gives them.
        recoverable: Whether the given λ, or else some λ, keeps the right support under every noise
            of the given norm.
        decided: False where rounding hides the answer, or the noise is past the guaranteed radius.
        lam: The given λ, or else the one with the largest radius.
        noise_radius: The guaranteed radius at `lam`: 0 with no window, NaN where that is undecided.
        trials, successes: The full solver's converged runs, and those with the right support.
    """

    axes: dict[str, Array]
    fixed: dict[str, float]
    problem: dict[str, Any]
    done: Array
    ic_value: Array
    ic_margin: Array
    ic_holds: Array
    ic_decided: Array
    recoverable: Array | None = None
    decided: Array | None = None
    lam: Array | None = None
    noise_radius: Array | None = None
    trials: Array | None = None
    successes: Array | None = None

    @classmethod
    def load(cls, path: FileName) -> PhaseDiagram:
        """Return the diagram in a sweep's file, finished or not."""
        return _diagram(store.read(inputs.path(path)))

    @property
    def ic_verdict(self) -> Array:
        """Whether (IC) holds, in words: yes, no, undecided or pending."""
        return np.where(self.done, words(self.ic_holds, self.ic_decided), PENDING)

    @property
    def verdict(self) -> Array:
        """`recoverable` in words: yes, no, unguaranteed, undecided or pending."""
        if self.recoverable is None or self.decided is None or self.noise_radius is None:
            raise InputError("this diagram has (IC) alone: sweep with windows")
        verdict = np.where(self.done, words(self.recoverable, self.decided), PENDING)
        return np.where(~self.decided & ~np.isnan(self.noise_radius), UNGUARANTEED, verdict)

    def success_rate(self) -> tuple[Array, Array, Array]:
        """Return the solver's rate, and its 95% interval's ends; NaN where it did not run."""
        if self.trials is None or self.successes is None:
            raise InputError("the solver was not run: sweep with trials")
        ran = self.trials > 0
        rate, low, high = np.full((3, *ran.shape), np.nan)
        rate[ran] = self.successes[ran] / self.trials[ran]
        low[ran], high[ran] = binomial_interval(self.successes[ran], self.trials[ran])
        return rate, low, high

    def ic_boundary(self) -> Array:
        """Return where `ic_margin` changes sign along a single axis, by linear interpolation."""
        if len(self.axes) > 1:
            raise InputError("ic_boundary needs a sweep over one parameter")
        x, order = np.unique(next(iter(self.axes.values())), return_index=True)
        margin = np.where(self.ic_decided, self.ic_margin, np.nan)[order]
        i = np.flatnonzero(np.sign(margin[:-1]) * np.sign(margin[1:]) < 0)
        return x[i] + np.diff(x)[i] * margin[i] / (margin[i] - margin[i + 1])

    def headline(self) -> str:
        method = METHOD_NAMES.get(self.problem["method"], self.problem["method"])
        size = "×".join(f"{len(values):,}" for values in self.axes.values())
        unfinished = "" if self.done.all() else f" Only {self.done.sum():,} are computed."
        return f"{method} at {size} values of {' and '.join(self.axes)}.{unfinished}"

    def rows(self) -> list[tuple[str, str]]:
        rows = [("operator", self.problem["operator"])]
        rows += [(name, f"{x.min():.6g} to {x.max():.6g}") for name, x in self.axes.items()]
        rows.append(("fixed", ", ".join(f"{k} = {v:.6g}" for k, v in self.fixed.items()) or "none"))
        rows.append(("(IC) holds", tally(self.ic_verdict)))
        if self.recoverable is not None:
            rows.append(("recoverable", tally(self.verdict)))
            if (self.verdict == UNGUARANTEED).any():
                rows.append(("", f"{UNGUARANTEED}: the noise is past the guaranteed radius"))
        if self.trials is not None and self.successes is not None:
            runs = f"{self.successes.sum():,} of {self.trials.sum():,} noisy runs"
            rows.append(("solver", f"right in {runs}, at {np.count_nonzero(self.trials):,} points"))
        return rows

    def columns(self) -> dict[str, Any]:
        columns = dict(zip(self.axes, np.meshgrid(*self.axes.values(), indexing="ij"), strict=True))
        columns |= {name: np.full(self.done.shape, value) for name, value in self.fixed.items()}
        columns |= {"ic_value": self.ic_value, "ic_margin": self.ic_margin}
        columns["ic_holds"] = self.ic_verdict
        if self.lam is not None and self.noise_radius is not None:
            columns["recoverable"] = self.verdict
            columns.setdefault("lam", self.lam)
            columns["noise_radius"] = self.noise_radius
        if self.trials is not None and self.successes is not None:
            columns |= {"trials": self.trials, "successes": self.successes}
            names = ("success_rate", "success_low", "success_high")
            columns |= dict(zip(names, self.success_rate(), strict=True))
        return {name: column.ravel() for name, column in columns.items()}

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON's values, with None for a verdict that is not decided."""
        values = super().to_dict() | tristates(self)
        if self.recoverable is not None:
            values["verdict"] = self.verdict.tolist()
        return values

    def plot(self, ax: "Axes | None" = None, *, show: str | None = None) -> "Axes":
        """Draw the `noise_radius` or the (IC) `margin`, with the boundaries and the solver's rate.

        By default `show` is the noise radius, if there are windows.
        """
        from certify.plots.phase_diagram import plot_phase_diagram

        return plot_phase_diagram(self, ax, show)


def phase_diagram(
    operator: Operator,
    grid: Grid | None = None,
    *,
    separation: ArrayLike | None = None,
    shift: ArrayLike | None = None,
    tau: ArrayLike = 1.0,
    step: ArrayLike | None = None,
    ratio: ArrayLike | None = None,
    noise: ArrayLike | None = None,
    lam: ArrayLike | None = None,
    method: str = "sr-lasso",
    amplitudes: ArrayLike | None = None,
    spikes: Spikes | None = None,
    origin: ArrayLike | None = None,
    axis: int = 0,
    windows: bool = True,
    trials: int = 0,
    trial_points: int | None = None,
    rng: Seed = 0,
    output: FileName | None = None,
    executor: Executor | None = None,
    progress: bool | None = None,
) -> PhaseDiagram:
    """Map the verdicts of `check` over one or two parameters.

    Give a list for each of the parameters to sweep, from `separation` to `lam`, and a number for
    any that is to stay fixed. The diagram's axes come in the order below.

    Args:
        operator: What is measured.
        grid: Where the method looks. By default, `recover`'s grid, near the spikes.
        separation: Between neighbours, in the operator's units. By default about four widths.
        shift: Of the first spike from a grid point, in steps: −0.5 to 0.5. By default 0.25.
        tau: SR-Lasso's weight of the shift, the same on every axis.
        step: Replaces the grid's step, over the same region.
        ratio: Multiplies the last amplitude. It may be negative.
        noise: The Euclidean norm of the noise. By default none; with `trials`, 1% of the norm of
            the weakest spike's data.
        lam: λ. By default, the best one at each point.
        method: `sr-lasso`, `lasso` or `cbp`.
        amplitudes: Of evenly spaced spikes. By default (1, 1).
        spikes: Your own configuration instead, which stays as it is unless `separation`
            stretches it or `shift` moves it.
        origin: About where the first spike lies. By default the spikes are centred on the grid.
        axis: In several dimensions, the axis of the spikes' line, the shift and the step.
        windows: Whether to find the windows of λ. (IC) alone is far cheaper.
        trials: Runs of the full solver under random noise, at each of a coarse set of points.
        trial_points: That set's size along an axis. By default 20 on one axis, and 8 on two.
        rng: The seed of that noise.
        output: A file that receives each chunk as it finishes. If it holds part of this same
            sweep, only the rest is computed. Any other file is refused.
        executor: Where to run. By default, long jobs use every core.
        progress: Whether to show a bar. By default, on a terminal or in a notebook.
    """
    given = {"separation": separation, "shift": shift, "tau": 1.0 if tau is None else tau}
    given |= {"step": step, "ratio": ratio, "noise": noise, "lam": lam}
    axes, fixed = checked_parameters(given)
    for name, values in axes.items():  # only here, since a stored sweep may hold larger ones
        coordinates(values, name)
    method = inputs.choice(method, "method", GRID_METHODS)
    trials = inputs.whole(trials, "trials", most=MAX_TRIALS)
    trial_points = TRIAL_POINTS[len(axes)] if trial_points is None else trial_points
    trial_points = inputs.whole(trial_points, "trial_points", least=1, most=MAX_TRIALS)
    if "tau" in axes and method != "sr-lasso":
        raise InputError(f"method {method!r} has no τ to sweep")
    windows = inputs.switch(windows, "windows")
    if not windows and (trials or noise is not None or lam is not None):
        raise InputError("(IC) alone knows no noise, λ or trials: they need windows")
    layout = Layout(operator, grid, spikes=spikes, amplitudes=amplitudes, origin=origin, axis=axis)
    axes, fixed = with_defaults(layout, axes, fixed, noisy=trials > 0)
    if method != "sr-lasso":
        del fixed["tau"]
    seed = int(inputs.generator(rng).integers(2**53))
    sweep = Sweep(layout, method, axes, fixed, windows, trials, trial_points, seed)

    chunks, path = sweep.chunks(), None if output is None else inputs.path(output, "output")
    problem = sweep.description()
    ledger = store.Ledger(problem) if path is None else store.resume(path, problem)
    chunks = [points for points in chunks if not ledger.done[points].all()]

    def keep(index: int, figures: store.Figures) -> None:
        if path is not None:
            store.append(path, chunks[index], figures)
        ledger.enter(chunks[index], figures)

    map_chunks(
        sweep.compute, chunks, executor=executor, progress=progress, label="Sweeping", on_done=keep
    )
    return _diagram(ledger)


def _diagram(ledger: store.Ledger) -> PhaseDiagram:
    problem = ledger.problem
    axes = {name: np.array(values, float) for name, values in problem["axes"].items()}
    shape = tuple(map(len, axes.values()))
    figures = {name: values.reshape(shape) for name, values in ledger.figures.items()}
    fields = {name: values for name, values in figures.items() if name.startswith("ic_")}
    if problem["windows"]:
        grids = dict(zip(axes, np.meshgrid(*axes.values(), indexing="ij"), strict=True))
        noise = (problem["fixed"] | grids).get("noise", 0.0)
        window, radius = figures["window"], figures["noise_radius"]
        fields["recoverable"] = window & ((noise < radius) | (noise == 0))
        fields["decided"] = fields["recoverable"] | (figures["window_decided"] & ~window)
        fields |= {"lam": figures["lam"], "noise_radius": radius}
    if problem.get("trials"):
        fields |= {"trials": figures["trials"], "successes": figures["successes"]}
    return PhaseDiagram(axes, problem["fixed"], problem, ledger.done.reshape(shape), **fields)
