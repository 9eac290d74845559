"""`certify recover`, `spectrum` and `localize`: from a file of data to spikes."""

import math
from pathlib import Path
from typing import Any

import numpy as np

import certify as ct
from certify.cli import values
from certify.cli.command import Answer, verb
from certify.cli.operators import DETAILS, OPERATOR, measured_psf, operator_of
from certify.cli.scene import (
    DECIMAL,
    GRID,
    PIXEL_SIZE,
    SPIKES,
    TAU,
    grid_of,
    scene_of,
    stated_dimension,
)
from certify.cli.settings import Problem, Setting, names
from certify.cli.status import UNDECIDED, YES
from certify.errors import InputError
from certify.files.data import as_signal, read_data
from certify.files.spikes import spike_columns
from certify.inputs import Array
from certify.model.operator import Operator
from certify.recovery.result import UNRELIABLE

# A table this narrow lists a signal's samples. It is no image.
MOST_SIGNAL_COLUMNS = 4

DATA = Setting("data", values.path, "FILE", "CSV, text, .npy or TIFF.", rivals="spikes")
COLUMNS = Setting("columns", values.columns, "LIST", "The data's column, or its two parts: 2,3.")
LAM = Setting("lam", values.real, "LAM", "λ. Default: chosen from the noise.")
FALSE_ALARM = Setting("false_alarm", values.real, "P", "The chance of a spike in pure noise.")
NOISE_STD = Setting("noise_std", values.real, "STD", "Of one real component. Default: estimated.")
TOL = Setting("tol", values.real, "GAP", "The relative duality gap at which to stop.")


def solved(result: Any) -> int:
    """Return the exit status of a solver's result."""
    return YES if result.converged else UNDECIDED


def _data_file(problem: Problem) -> Path:
    if "data" not in problem:
        raise InputError("name the file of data, as in: certify COMMAND FILE [OPTIONS]")
    return Path(problem["data"])


def measurements_of(problem: Problem) -> tuple[Operator, Array]:
    """Return the operator and the data, each of which helps to make sense of the other."""
    path, dimension = _data_file(problem), stated_dimension(problem)
    problem.refuse(["amplitudes", "frame", "pixel_size"], "data")
    y = read_data(path, **problem.given("columns", "decimal"))
    if "sample_column" in problem:
        t = read_data(path, columns=problem["sample_column"], **problem.given("decimal"))
        problem.settings["sample_points"] = t
        problem.flagged.add("sample_points")
        y = y[:, (y != t[:, None]).any(axis=0)] if y.ndim == 2 else y
    is_signal = dimension == 1 and y.ndim == 2 and min(y.shape) <= MOST_SIGNAL_COLUMNS
    operator = operator_of(problem, dimension, (max(y.shape),) if is_signal else y.shape)
    if operator.shape is None:
        raise InputError(
            f"{operator!r} has no samples to compare with {path}: "
            "choose a sampled operator, such as --gaussian-blur"
        )
    is_list = len(operator.shape) == 1 or len(y) == math.prod(operator.shape)
    if is_list and y.shape != operator.shape:
        if y.shape[1:] == (2,) and not operator.is_complex:
            raise InputError(
                f"{path} has two columns: add --sample-column 1 if they are t and y, "
                "or --columns 1,2 if they are real and imaginary parts"
            )
        y = as_signal(path, y, operator.is_complex)
    return operator, y


@verb(
    {
        "Data": [
            DATA,
            COLUMNS,
            Setting("sample_column", values.column, "NAME", "The column of t.", rivals="samples"),
        ],
        **OPERATOR,
        **GRID,
        "Spikes, whose noiseless data stand in for a file": SPIKES["Spikes"],
        "Method": [
            Setting("method", values.word, "NAME", "sr-lasso, lasso, cbp, blasso, cblasso or bme."),
            LAM,
            TAU,
            FALSE_ALARM,
            NOISE_STD,
            TOL,
            Setting("rigorous", values.switch, "", "Off the grid, prove the gap."),
        ],
    },
    reads="data",
    writes="Write the spikes as CSV.",
)
def recover(problem: Problem) -> Answer:
    """Estimate spikes from measurements.

    \b
    certify recover signal.csv --gaussian-blur 2.5 --output spikes.csv
    certify recover coefficients.npy --fourier 40 --method cblasso
    """
    y: Any
    if stand_in := problem.given("positions", "spikes"):
        problem.refuse(["columns", "sample_column"], *stand_in)
        operator, y, grid = scene_of(problem)
    else:
        operator, y = measurements_of(problem)
        grid = grid_of(problem, operator)
    options = problem.given("method", "lam", "tau", "false_alarm", "noise_std", "tol", "rigorous")
    result = ct.recover(operator, y, grid, **options)
    doubtful = not result.settled or result.misfit in UNRELIABLE
    status = UNDECIDED if doubtful else solved(result)
    return Answer(result, status, lambda: spike_columns(result.spikes))


SPECTRUM = [
    *(DETAILS[name] for name in ("rate", "sign", "start", "max_damping")),
    Setting("damped", values.switch, "", "On by default. --no-damped is for steady tones."),
    FALSE_ALARM,
]


@verb(
    {"Data": [DATA, COLUMNS, DECIMAL], "Lines": SPECTRUM},
    reads="data",
    writes="Write the lines as CSV.",
)
def spectrum(problem: Problem) -> Answer:
    """Find the frequencies, dampings and amplitudes of the lines in a sampled signal.

    \b
    certify spectrum fid.txt --rate 10000 --start 300e-6 --output lines.csv
    """
    y = read_data(_data_file(problem), signal=True, **problem.given("columns", "decimal"))
    lines = ct.line_spectrum(y, **problem.given(*names(SPECTRUM)))
    table = {"frequency": lines.frequencies}
    if problem.get("damped", True):
        table |= {"damping": lines.dampings, "width": lines.widths}
    table |= {"amplitude_real": lines.amplitudes.real, "amplitude_imag": lines.amplitudes.imag}
    return Answer(lines, solved(lines), lambda: table | {"snr": lines.snr})


def _region(value: object) -> list[list[int]]:
    spans = [part.split(":") if isinstance(part, str) else part for part in values.items(value)]
    if len(spans) != 2 or not all(isinstance(span, list) and len(span) == 2 for span in spans):
        raise InputError("expected rows and columns, as in 0:64,32:96")
    return [[values.integer(end) for end in span] for span in spans]


SPOT = [
    Setting("sigma", values.real, "PIXELS", "The σ of a Gaussian spot.", rivals="spot"),
    Setting("psf", values.points_or_path, "FILE", "The picture of one bead, or σ.", rivals="spot"),
    DETAILS["stack"],
    DETAILS["psf_background"],
]


def spot_of(problem: Problem) -> float | ct.MeasuredPSF:
    """Return the σ or the measured PSF of a camera's spot."""
    if isinstance(problem.get("psf"), Path):
        return measured_psf(problem["psf"], problem)
    sigma = problem.get("sigma", problem.get("psf"))
    if sigma is None or np.size(sigma) != 1:
        raise InputError("give the spot, with --sigma PIXELS or --psf FILE")
    if problem.given("stack", "spacing", "psf_background") and "sigma" not in problem.flagged:
        raise InputError("--stack, --spacing and --psf-background go with --psf FILE")
    problem.refuse(["stack", "spacing", "psf_background"], "sigma")
    return float(np.ravel(sigma)[0])


@verb(
    {
        "Frames": [
            Setting("data", values.path, "FILE", "A frame or a stack: TIFF, .npy, CSV or text."),
            Setting("region", _region, "ROWS,COLUMNS", "Only this part, as in 0:64,32:96."),
            DECIMAL,
        ],
        "Spot (one of the first two)": SPOT,
        "Camera": [
            Setting("gain", values.real, "COUNTS", "Counts a photon. Amplitudes are then photons."),
            Setting("offset", values.real, "COUNTS", "The count in the dark."),
            Setting("saturation", values.real, "COUNTS", "From here, pixels are lower bounds."),
            Setting("closest", values.real, "PIXELS", "The least distance of a reported pair."),
            PIXEL_SIZE,
        ],
    },
    reads="data",
    writes="Write the emitters as CSV: in pixels, or ThunderSTORM's columns with --pixel-size.",
)
def localize(problem: Problem) -> Answer:
    """Find the emitters in a camera frame, or in each frame of a stack.

    \b
    certify localize frames.tif --sigma 0.84 --pixel-size 150 --output emitters.csv
    """
    spot, frames = spot_of(problem), read_data(_data_file(problem), **problem.given("decimal"))
    options = problem.given("gain", "offset", "region", "saturation", "closest")
    result = ct.localize(frames, spot, **options)
    return Answer(result, solved(result), lambda: result.table(**problem.given("pixel_size")))
