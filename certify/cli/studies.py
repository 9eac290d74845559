"""`certify sweep`, `limit`, `tune`, `resolve` and `compare`."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import certify as ct
from certify.cli import values
from certify.cli.command import Answer, verb
from certify.cli.operators import DETAILS, OPERATOR, operator_of
from certify.cli.recover import SPOT, spot_of
from certify.cli.scene import (
    DECIMAL,
    GRID,
    RNG,
    SPIKES,
    TAU,
    grid_of,
    scene_of,
    spikes_of,
    stated_dimension,
)
from certify.cli.settings import Problem, Setting, names
from certify.cli.status import NO, UNDECIDED, YES
from certify.errors import InputError

CONNECT_SECONDS = 10

METHOD = Setting("method", values.word, "NAME", "sr-lasso (default), lasso or cbp.")
NOISE = Setting("noise", values.real, "NORM", "Default: 1% of the weakest spike's data.")
PLACE = [
    Setting("origin", values.by_axis, "X", "About where the first spike lies. Default: centred."),
    Setting("axis", values.integer, "N", "The axis of the spikes' line, from 0."),
]
PATTERN = {
    "Spikes (by default two of amplitude 1; --amplitudes alone spaces them evenly)": SPIKES[
        "Spikes"
    ]
}
RUNNING = {
    "Running (by default on every core)": [
        Setting("scheduler", values.text, "ADDRESS", "A Dask scheduler whose workers to use."),
        Setting("progress", values.switch, "", "Show a bar. Default: on a terminal."),
    ]
}


@contextmanager
def running(problem: Problem) -> Iterator[dict[str, Any]]:
    """Yield a study's `executor` and `progress`."""
    if "scheduler" not in problem:
        yield problem.given("progress")
        return
    with _client(problem["scheduler"]) as client:
        yield problem.given("progress") | {"executor": client.get_executor(pure=False)}


def _client(address: str) -> Any:
    """Return a client of a Dask scheduler."""
    import asyncio

    try:
        from distributed import Client, Security
        from distributed.comm import connect
    except ImportError:
        raise InputError("--scheduler needs Dask: install certify with its dask extra") from None

    async def greet() -> None:
        """A client alone would wait for ever on a port that accepts and stays silent."""
        attempt = connect(address, CONNECT_SECONDS, **Security().get_connection_args("client"))
        await (await asyncio.wait_for(attempt, CONNECT_SECONDS)).close()

    try:
        asyncio.run(greet())
        return Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError, TypeError) as error:
        cause = str(error) or f"no answer in {CONNECT_SECONDS} seconds"
        raise InputError(f"cannot reach the scheduler {address}: {cause}") from None


def _instrument(problem: Problem) -> dict[str, Any]:
    """Return the operator and the grid, with the spikes or else their amplitudes."""
    operator = operator_of(problem, stated_dimension(problem))
    found = {"operator": operator, "grid": grid_of(problem, operator)}
    if problem.given("positions", "spikes", "frame", "pixel_size"):
        return found | {"spikes": spikes_of(problem, operator)}
    return found | problem.given("amplitudes")


SWEPT = [
    Setting(name, values.one_or_many, "VALUES", text)
    for name, text in {
        "separation": "Between neighbours, in the operator's units.",
        "shift": "Of the first spike from a grid point, in steps: -0.5 to 0.5.",
        "tau": "SR-Lasso's weight of the shift.",
        "step": "The grid's step.",
        "ratio": "Multiplies the last amplitude.",
        "noise": "The noise's norm.",
        "lam": "λ. Default: the best one at each point.",
    }.items()
]
SWEEP = [
    METHOD,
    *PLACE,
    Setting("windows", values.switch, "", "On by default. --no-windows maps (IC) alone, faster."),
    Setting("trials", values.integer, "N", "Noisy runs of the solver, at a coarse set of points."),
    Setting("trial_points", values.integer, "N", "That set's size along an axis."),
    RNG,
]
RESUME = Setting(
    "resume", values.path, "FILE", "Keep finished chunks here, and skip those it has.", writes=True
)


@verb(
    {
        "Parameters (sweep one or two, as START:STOP:COUNT or 1,2,3; fix any other)": SWEPT,
        **OPERATOR,
        **GRID,
        **PATTERN,
        "Study": [*SWEEP, RESUME],
        **RUNNING,
    },
    writes="Write one row a point, as CSV.",
)
def sweep(problem: Problem) -> Answer:
    """Map where recovery holds, over one or two parameters.

    \b
    certify sweep --gaussian-kernel 1 --separation 2:6:40 --tau 0.5:1.3:20 --plot map.png
    """
    options = _instrument(problem) | problem.given(*names(SWEPT), *names(SWEEP))
    with running(problem) as how:
        diagram = ct.phase_diagram(**options, output=problem.get("resume"), **how)
    return Answer(diagram, YES, diagram.columns)


LIMIT = [
    METHOD,
    TAU,
    Setting("amplitudes", values.amplitudes, "LIST", "The sign pattern. Default: 1,1."),
    NOISE,
    Setting("shift", values.real, "STEPS", "How far a spike may be from a grid point."),
    Setting("step", values.real, "STEP", "Replaces the grid's step."),
    Setting("max_separation", values.real, "DISTANCE", "Where the scan ends. Default: 16 widths."),
    *PLACE,
]


@verb({**OPERATOR, **GRID, "Study": [*LIMIT, DECIMAL], **RUNNING}, writes="Write the scans as CSV.")
def limit(problem: Problem) -> Answer:
    """Find the separation from which on recovery is guaranteed, and the largest shift.

    \b
    certify limit --gaussian-kernel 1 --tau 0.8 --amplitudes 1,-1 --noise 0.02
    """
    options = _instrument(problem) | problem.given(*names(LIMIT))
    with running(problem) as how:
        found = ct.resolution_limit(**options, **how)
    # A noise past the guaranteed radius is not shown to break recovery.
    scan = found.separations
    missing = NO if scan.verdict[scan.last_failure] == "no" else UNDECIDED
    return Answer(found, missing if found.separation is None else YES, found.columns)


TUNE = [
    METHOD,
    Setting("objective", values.word, "NAME", "share (default) of signals, or their mean radius."),
    Setting("separation", values.by_axis, "LOW,HIGH", "One, or a range. Default: 4 to 8 widths."),
    Setting("spread", values.real, "RATIO", "Strongest signal over weakest. Default: 2."),
    Setting("retained", values.real, "SHARE", "What λ must leave of a spike. Default: 0.25."),
    Setting("shift", values.real, "STEPS", "Keep spikes this near a grid point. Default: 0.5."),
    NOISE,
    Setting("tau", values.one_or_many, "VALUES", "The τ to try. Default: 0.4 to 1.6."),
    Setting("step", values.one_or_many, "VALUES", "The steps to try."),
    Setting("accuracy", values.real, "DISTANCE", "Half the largest step. Default: half a width."),
    *PLACE,
    RNG,
]
SIGNALS = Setting("signals", values.integer, "N", "How many each setting is tried on.")


@verb(
    {**OPERATOR, **GRID, **PATTERN, "Study": [*TUNE, SIGNALS], **RUNNING},
    writes="Write every setting tried, as CSV.",
)
def tune(problem: Problem) -> Answer:
    """Find the τ, grid step and λ that serve a class of signals best.

    \b
    certify tune --gaussian-kernel 1 --separation 4,6 --noise 0.02
    """
    options = _instrument(problem) | problem.given(*names(TUNE))
    if "signals" in problem:
        options["samples"] = problem["signals"]
    with running(problem) as how:
        found = ct.tune(**options, **how)
    missing = UNDECIDED if found.undecided else NO
    return Answer(found, missing if found.lam is None else YES, found.columns)


RESOLVE = [
    Setting("background", values.real, "PHOTONS", "In each pixel. Default: 0."),
    Setting("read_noise", values.real, "PHOTONS", "The camera's, as a deviation. Default: 0."),
    Setting("target", values.real, "RATE", "Seek the photons for this success. Default: 0.9."),
    Setting("trials", values.integer, "N", "Frames for each rate. Default: 200."),
    Setting("closest", values.real, "DISTANCE", "The least distance of a reported pair."),
    RNG,
]


@verb(
    {
        "Spot (one of the first two)": [*SPOT, DETAILS["spacing"], DECIMAL],
        "Experiment": [
            Setting("separation", values.real, "DISTANCE", "In pixels, or in --spacing's unit."),
            Setting("photons", values.real, "N", "From each emitter."),
            *RESOLVE,
            Setting("search", values.switch, "", "On by default. --no-search skips --target."),
        ],
        **RUNNING,
    }
)
def resolve(problem: Problem) -> Answer:
    """Measure how often a microscope tells two emitters apart.

    \b
    certify resolve --sigma 1.2 --separation 2.5 --photons 500 --background 10
    """
    options: dict[str, Any] = {"psf": spot_of(problem)} | problem.given(*names(RESOLVE))
    options |= {name: problem[name] for name in ("separation", "photons")}
    if not problem.get("search", True):
        problem.refuse(["target"], "search")
        options["target"] = None
    with running(problem) as how:
        return Answer(ct.resolve(**options, **how))


COMPARE = [
    Setting("methods", values.words, "LIST", "Default: lasso,cbp,sr-lasso,blasso."),
    TAU,
    Setting("noise", values.real, "NORM", "The noise's norm. Default: none."),
    Setting("lam", values.real, "LAM", "λ. Default: each method's best."),
    RNG,
]


@verb({**OPERATOR, **GRID, **SPIKES, "Study": COMPARE}, writes="Write the table as CSV.")
def compare(problem: Problem) -> Answer:
    """Run Lasso, C-BP, SR-Lasso and BLASSO on one problem.

    \b
    certify compare --gaussian-kernel 0.07 --grid 0 1.96 29 --positions 0.8575,1.1375
    """
    found = ct.compare(*scene_of(problem), **problem.given(*names(COMPARE)))
    stalled = any(entry.converged is False for entry in found.entries.values())
    return Answer(found, UNDECIDED if stalled else YES, found.columns)
