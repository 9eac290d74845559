"""Spikes in CSV files, ThunderSTORM's among them."""

import numpy as np

from certify import inputs
from certify.errors import InputError
from certify.files.data import IMAGINARY_NAMES, REAL_NAMES, joined
from certify.files.output import write_table
from certify.files.table import Table
from certify.files.table_layout import read_table
from certify.inputs import Array, FileName
from certify.model.grid import MAX_DIMENSION
from certify.model.spikes import Spikes

# Names for the axes in array order. A file uses a leading part of one of these.
AXIS_NAMES = (
    ("position",),
    ("position_1", "position_2", "position_3"),
    ("x1", "x2", "x3"),
    ("z", "row", "column"),
    ("row", "column"),
    ("frequency", "damping"),
    ("x", "y", "z"),
)
SYNONYMS = {
    **dict.fromkeys(("positions", "pos", "location"), "position"),
    **dict.fromkeys(("amplitudes", "amp", "a", "weight", "intensity", "photons"), "amplitude"),
    **dict.fromkeys((*REAL_NAMES, "amplitude_re"), "amplitude_real"),
    **dict.fromkeys((*IMAGINARY_NAMES, "amplitude_im"), "amplitude_imag"),
    "col": "column",
}
# Any other column might be a misspelt amplitude, so amplitudes do not default to 1 beside it.
LABEL_NAMES = ("id", "index", "name", "label", "note", "notes", "comment", "frame")
NANOMETRES = {"nm": 1.0, "um": 1e3, "µm": 1e3, "μm": 1e3}


def read_spikes(
    path: FileName,
    *,
    dimension: int | None = None,
    frame: int | None = None,
    pixel_size: float | None = None,
    picture: bool = False,
    decimal: str | None = None,
) -> Spikes:
    """Return the spikes in a CSV or text file, one a row.

    Args:
        path: The file. Columns are found by name; with no header they are the coordinates, then
            perhaps the amplitude, then perhaps its imaginary part.
        dimension: The number of coordinates. By default the header tells, and with none it is 1.
        frame: The value of the `frame` column to keep, where it has several.
        pixel_size: In nanometres. It turns ThunderSTORM's `x [nm]` and `y [nm]` into (row, column).
        picture: Whether `x` is the column and `y` the row, instead of the first and second axis.
        decimal: `point` or `comma`, for the text in which it cannot be told.
    """
    if dimension is not None:
        dimension = inputs.whole(dimension, "dimension", least=1, most=MAX_DIMENSION)
    picture = inputs.switch(picture, "picture")
    if frame is not None:
        frame = inputs.whole(frame, "frame", most=inputs.MAX_ENTRIES)
    table = read_table(path, decimal)
    names = _names(table) if table.header else _unnamed(table, dimension or 1)
    axes = _axes(table, names, dimension)
    weights = _weights(table, names, axes)
    values = table.numbers([names[name] for name in (*axes, *weights)])
    values = values[_in_frame(table, names, frame)]
    if values[:, : len(axes)].imag.any():
        raise InputError(f"{path}: positions must be real")
    positions = values[:, : len(axes)].real
    units = [table.unit(names[axis]) for axis in axes]
    is_xy = axes[:2] == ("x", "y")
    if pixel_size is not None or (is_xy and units[0] in ("nm", "px") and "frame" in names):
        positions = _pixels(table, positions, units if is_xy else [], pixel_size)
    elif picture and is_xy:
        positions = positions[:, ::-1]
    return Spikes(positions, joined(path, values[:, len(axes) :]) if weights else None)


def write_spikes(path: FileName, spikes: Spikes) -> None:
    """Write spikes to a `.csv`, `.tsv` or `.txt` file that `read_spikes` reads back exactly."""
    inputs.instance(spikes, "spikes", Spikes)
    write_table(path, spike_columns(spikes))


def spike_columns(spikes: Spikes) -> dict[str, Array]:
    """Return the named columns of a file of spikes."""
    columns = dict(zip(AXIS_NAMES[spikes.dimension > 1], spikes.points.T, strict=False))
    a = spikes.amplitudes
    if np.iscomplexobj(a):
        return columns | {"amplitude_real": a.real, "amplitude_imag": a.imag}
    return columns | {"amplitude": a}


def _names(table: Table) -> dict[str, int]:
    names: dict[str, int] = {}
    for column in table.columns:
        name = SYNONYMS.get(table.name(column), table.name(column))
        if name in names and name not in LABEL_NAMES:
            both = f"{table.label(names[name])} and {table.label(column)}"
            raise InputError(f"{table.path}: the columns {both} mean the same: keep one")
        names[name] = column
    return names


def _unnamed(table: Table, dimension: int) -> dict[str, int]:
    extra = len(table.columns) - dimension
    if extra not in (0, 1, 2) or (extra and len(table.lines) == 1):
        raise InputError(
            f"{table.path} needs a header such as position,amplitude: its {len(table.lines)} × "
            f"{len(table.columns)} numbers do not tell which are positions in {dimension}-D"
        )
    weights = [(), ("amplitude",), ("amplitude_real", "amplitude_imag")][extra]
    return dict(zip((*AXIS_NAMES[1][:dimension], *weights), table.columns, strict=True))


def _axes(table: Table, names: dict[str, int], dimension: int | None) -> tuple[str, ...]:
    for family in AXIS_NAMES:
        axes = tuple(name for name in family if name in names)
        if axes and axes == family[: len(axes)] and ("row" not in family or axes == family):
            if dimension not in (None, len(axes)):
                raise InputError(
                    f"{table.path} has {len(axes)}-D positions ({', '.join(axes)}), "
                    f"but the problem is {dimension}-D: state the grid or the operator for each "
                    "axis, or call the columns position,amplitude"
                )
            return axes
    raise InputError(
        f"{table.path} has no column of positions, such as position, x1 and x2, or row and "
        f"column; {table.listing()}"
    )


def _weights(table: Table, names: dict[str, int], axes: tuple[str, ...]) -> list[str]:
    """Return the columns of the amplitude: none, one, or its real and imaginary parts."""
    if "amplitude_real" in names and "amplitude_imag" in names:
        return ["amplitude_real", "amplitude_imag"]
    if "amplitude" in names and not names.keys() & {"amplitude_real", "amplitude_imag", "phase"}:
        return ["amplitude"]
    if names.keys() - {*axes, *LABEL_NAMES}:
        raise InputError(
            f"{table.path}: call the amplitudes' column amplitude, or amplitude_real and "
            f"amplitude_imag if they are complex; {table.listing()}"
        )
    return []


def _in_frame(table: Table, names: dict[str, int], frame: int | None) -> Array | slice:
    if "frame" not in names:
        if frame is not None:
            raise InputError(f"{table.path} has no frame column; {table.listing()}")
        return slice(None)
    frames = table.numbers([names["frame"]])[:, 0].real
    if frame is None and len(set(frames)) <= 1:
        return slice(None)
    if frame is None or frame not in frames:
        held = f"frames {frames.min():g} to {frames.max():g}" if len(frames) else "no frames"
        raise InputError(f"{table.path} holds spikes of {held}: set frame to one that has some")
    return np.asarray(frames == frame)


def _pixels(table: Table, xy: Array, units: list[str], pixel_size: float | None) -> Array:
    """Return (row, column) from ThunderSTORM's x and y, whose origin is a pixel's corner."""
    if units == ["px", "px"]:
        return xy[:, ::-1] - 0.5
    if pixel_size is None:
        raise InputError(f"{table.path} has ThunderSTORM's nanometres: give the pixel size")
    if len(units) != 2 or not all(unit in NANOMETRES for unit in units):
        raise InputError(f"{table.path}: a pixel size needs x [nm] and y [nm]; {table.listing()}")
    lengths = xy * [NANOMETRES[unit] for unit in units]
    return np.asarray(lengths[:, ::-1] / inputs.positive(pixel_size, "pixel_size") - 0.5)
