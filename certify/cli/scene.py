"""The settings that give the grid and the spikes, and those that several commands share."""

import numpy as np

from certify.cli import values
from certify.cli.operators import operator_of
from certify.cli.settings import Problem, Setting
from certify.errors import InputError
from certify.files.spikes import read_spikes
from certify.model.grid import Grid
from certify.model.operator import Operator
from certify.model.spikes import Spikes

DECIMAL = Setting("decimal", values.decimal, "MARK", "point or comma, if a file leaves a doubt.")
TAU = Setting("tau", values.by_axis, "TAU", "SR-Lasso's weight of the shift. Default: 1.")
RNG = Setting("rng", values.integer, "SEED", "The seed of what is random.")
NOISE_NORM = Setting(
    "noise_norm", values.real, "NORM", "Ask that one λ serve all noise this large."
)
PIXEL_SIZE = Setting(
    "pixel_size", values.positive, "NM", "For ThunderSTORM's columns, in nanometres."
)
GRID = {
    "Grid": [
        Setting("grid", values.span, "START STOP COUNT", "In 2-D, as in 0,0 1,2 20,40."),
        Setting("periodic", values.switch, "", "Leave the stop out, and wrap around."),
    ]
}
SPIKES = {
    "Spikes": [
        Setting("positions", values.points, "LIST", "0.3,0.7, or in 2-D '1,2;3,4'.", "spikes"),
        Setting("amplitudes", values.amplitudes, "LIST", "As in 1,-0.5,1+2j. Default: all 1."),
        Setting("spikes", values.path, "FILE", "A CSV file instead, one spike a row.", "spikes"),
        Setting("frame", values.integer, "N", "The frame to take from that file."),
        PIXEL_SIZE,
        DECIMAL,
    ]
}


def stated_dimension(problem: Problem) -> int:
    """Return the most axes that the grid or the positions spell out."""
    sizes = [np.size(part) for part in problem.get("grid", [0])]
    return max(*sizes, *np.shape(problem.get("positions"))[1:], 1)


def grid_of(problem: Problem, operator: Operator) -> Grid | None:
    """Return the grid, if any. It wraps along the operator's periodic axes, or else along all."""
    if "grid" not in problem:
        if problem.get("periodic"):
            raise InputError("--periodic needs --grid")
        return None
    wraps = np.array([period is not None for period in operator.periods])
    start, stop, count = problem["grid"]
    return Grid(start, stop, count, (wraps | ~wraps.any()) & problem.get("periodic", False))


def spikes_of(problem: Problem, operator: Operator) -> Spikes:
    """Return the spikes, from their lists or their file."""
    if "spikes" in problem:
        problem.refuse(["amplitudes"], "spikes")
        options = problem.given("frame", "pixel_size", "decimal")
        return read_spikes(
            problem["spikes"], dimension=operator.dimension, picture="psf" in problem, **options
        )
    if "positions" not in problem:
        raise InputError("give the spikes, with --positions LIST or --spikes FILE")
    problem.refuse(["frame", "pixel_size"], "positions")
    positions = problem["positions"]
    is_one_point = positions.shape == (operator.dimension,)
    return Spikes(positions[None] if is_one_point else positions, problem.get("amplitudes"))


def scene_of(problem: Problem) -> tuple[Operator, Spikes, Grid | None]:
    """Return the operator, the spikes and the grid, as `check` takes them."""
    operator = operator_of(problem, stated_dimension(problem))
    grid = grid_of(problem, operator)
    return operator, spikes_of(problem, operator), grid
