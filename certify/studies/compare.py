"""`compare`: the Lasso, C-BP, SR-Lasso and BLASSO on one problem."""

import html
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from certify import inputs
from certify.certificates.check import check
from certify.certificates.placement import place
from certify.designs.grid_design import GridDesign
from certify.errors import InputError
from certify.inputs import Array, Seed
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes
from certify.recovery import neighbours
from certify.recovery.metrics import mmd
from certify.recovery.recover import recover
from certify.recovery.result import Recovery
from certify.studies.layout import Layout
from certify.studies.monte_carlo import white_noise
from certify.studies.tables import METHOD_NAMES, UNDECIDED, WORDS, YES, Table

if TYPE_CHECKING:
    from matplotlib.axes import Axes

METHODS = ("lasso", "cbp", "sr-lasso", "blasso")
NOT_APPLICABLE = "n/a"
HEADINGS = {
    "method": "method",
    "recoverable": "recoverable",
    "ic_holds": "(IC)",
    "ic_value": "IC value",
    "noise_radius": "noise radius",
    "lam": "λ",
    "raw_count": "raw",
    "raw_error": "raw error",
    "count": "final",
    "error": "final error",
}


@dataclass(frozen=True)
class Entry:
    """One method's line of the table. What does not apply is None.

    Attributes:
        recoverable, ic_holds: `check`'s verdicts in words: yes, no, undecided or n/a.
        reason: `check`'s reason, or why the method does not apply.
        lam: The λ at which `recover` ran.
        raw_count, count: The spikes in `recover`'s `raw`, and in its final estimate.
        raw_error, error: The farthest that a found spike is from a true one, or a true one from a
            found one. None if nothing was found.
        mmd: The discrepancy between the final estimate and the truth.
    """

    method: str
    reason: str
    recoverable: str = NOT_APPLICABLE
    ic_holds: str = NOT_APPLICABLE
    ic_value: float | None = None
    noise_radius: float | None = None
    lam: float | None = None
    raw_count: int | None = None
    raw_error: float | None = None
    count: int | None = None
    error: float | None = None
    mmd: float | None = None
    converged: bool | None = None


@dataclass(frozen=True, repr=False, eq=False)
class Comparison(Table):
    """What each method promises, and what it returns from the same data.

    Attributes:
        entries: The table's lines, by method.
        noise: The norm of the noise that the verdicts allow for.
        noisy_data: Whether `recover` saw a noise of that norm. It needs samples to be added to.
    """

    entries: dict[str, Entry]
    spikes: Spikes
    grid: Grid
    noise: float
    noisy_data: bool
    _reports: dict[str, Any] = field(default_factory=dict)
    _recoveries: dict[str, Recovery] = field(default_factory=dict)

    @property
    def reports(self) -> dict[str, Any]:
        """`check`'s report for each method that applies."""
        return self._reports

    @property
    def recoveries(self) -> dict[str, Recovery]:
        """`recover`'s result for each method that applies."""
        return self._recoveries

    def headline(self) -> str:
        good = [METHOD_NAMES[e.method] for e in self.entries.values() if e.recoverable == YES]
        noise = f"under noise of norm {self.noise:.4g}" if self.noise else "with no noise"
        return f"Surely recoverable {noise} by: {', '.join(good) or 'none of these methods'}."

    def rows(self) -> list[tuple[str, str]]:
        rows = [
            (
                METHOD_NAMES[entry.method],
                entry.reason + " The solver did NOT converge." * (entry.converged is False),
            )
            for entry in self.entries.values()
            if entry.recoverable != YES or not entry.converged
        ]
        data = "one noisy draw" if self.noisy_data else "the noiseless data"
        counts = f"raw and final count the spikes from {data}; errors are the largest distances"
        return [*rows, ("grid", repr(self.grid)), ("table", counts)]

    def columns(self) -> dict[str, Any]:
        lines = [vars(entry) for entry in self.entries.values()]
        names = [*HEADINGS, "mmd", "converged", "reason"]
        return {name: np.array([line[name] for line in lines], object) for name in names}

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw each method's raw minimiser and final estimate against the truth."""
        from certify.plots.compare import plot_comparison

        return plot_comparison(self, ax)

    def _cells(self) -> list[list[str]]:
        def text(value: object) -> str:
            return (
                "–" if value is None else f"{value:.5g}" if isinstance(value, float) else str(value)
            )

        lines = [vars(e) | {"method": METHOD_NAMES[e.method]} for e in self.entries.values()]
        return [list(HEADINGS.values()), *([text(line[n]) for n in HEADINGS] for line in lines)]

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        table = [
            "  ".join(["", *map(str.ljust, line, widths, strict=True)]).rstrip() for line in cells
        ]
        return "\n".join([*table, "", super().__repr__()])

    def _repr_html_(self) -> str:
        lines = (
            "".join(f"<t{'hd'[i > 0]}>{html.escape(cell)}</t{'hd'[i > 0]}>" for cell in line)
            for i, line in enumerate(self._cells())
        )
        return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>{super()._repr_html_()}"


def compare(
    operator: Operator,
    spikes: Spikes,
    grid: Grid | None = None,
    *,
    methods: Sequence[str] = METHODS,
    tau: ArrayLike = 1.0,
    noise: float = 0.0,
    lam: float | None = None,
    rng: Seed = 0,
) -> Comparison:
    """Run `check` and `recover` for each method on the same spikes and the same data.

    Args:
        operator: What is measured.
        spikes: The truth.
        grid: For the methods that need one. By default, `recover`'s grid, near the spikes.
        methods: Some of `lasso`, `cbp`, `sr-lasso` and `blasso`.
        tau: SR-Lasso's weight of the shift: one number, or one an axis.
        noise: A Euclidean norm. The verdicts allow for every such noise, and `recover` sees one.
        lam: One λ for all. By default each has `check`'s best, or else `recover`'s own choice.
        rng: The seed of the noise.
    """
    inputs.instance(spikes, "spikes", Spikes)
    chosen = [methods] if isinstance(methods, str) or not np.iterable(methods) else methods
    names = list(dict.fromkeys(inputs.choice(name, "each method", METHODS) for name in chosen))
    if not names:
        raise InputError("methods must not be empty")
    noise = inputs.positive(noise, "noise", or_zero=True)
    lam = None if lam is None else inputs.positive(lam, "lam")
    layout = Layout(operator, grid, spikes=spikes)
    points, region = operator.points_of(spikes), grid
    grid = layout.grid if layout.bounded.all() else layout.near(layout.grid, points)
    # Faults common to all methods are the user's, and no sign that a method does not apply.
    place(GridDesign(operator, grid, "sr-lasso", tau), points[None], spikes.amplitudes[None])

    data: Array | Spikes = spikes
    generator, noisy = inputs.generator(rng), noise > 0 and operator.shape is not None
    if noisy:
        clean = operator.measure(spikes)
        data = clean + white_noise(clean, noise, generator)
    result = Comparison({}, spikes, grid, noise, noisy)
    for method in names:
        where, allowed = (region, None) if method == "blasso" else (grid, noise or None)
        try:
            report = check(operator, spikes, where, method=method, tau=tau, noise_norm=allowed)
            found = recover(operator, data, where, method=method, tau=tau, lam=lam or report.lam)
        except InputError as error:
            result.entries[method] = Entry(method, f"Does not apply: {error}.")
        else:
            result.reports[method], result.recoveries[method] = report, found
            entry = _entry(operator, spikes, method, report, found)
            if noise and not allowed and report.recoverable:
                reason = f"{report.reason} No certificate says how much noise that allows."
                entry = replace(entry, recoverable=UNDECIDED, reason=reason)
            result.entries[method] = entry
    return result


def _entry(operator: Operator, truth: Spikes, method: str, report: Any, found: Recovery) -> Entry:
    hidden = report.recoverable is None and not report.noise_radius
    return Entry(
        method=method,
        reason=report.reason,
        recoverable=WORDS[report.recoverable],
        ic_holds=WORDS[report.ic.holds],
        ic_value=None if np.isnan(report.ic.value) else report.ic.value,
        noise_radius=None if hidden else report.noise_radius,
        lam=found.lam,
        raw_count=len(found.raw),
        raw_error=_farthest(operator, found.raw, truth),
        count=len(found.spikes),
        error=_farthest(operator, found.spikes, truth),
        mmd=mmd(found.spikes, truth),
        converged=found.converged,
    )


def _farthest(operator: Operator, found: Spikes, truth: Spikes) -> float | None:
    """Return the Hausdorff distance between the positions, the short way round a circle."""
    if not len(found):
        return None
    offsets = operator.points_of(found)[:, None] - operator.points_of(truth)
    periods = neighbours.period_array(operator.periods)
    distances = np.linalg.norm(neighbours.shortest(offsets, periods), axis=-1)
    return float(max(distances.min(0).max(), distances.min(1).max()))
