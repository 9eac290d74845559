"""The parameters of a sweep: which are swept, which are fixed, and their defaults."""

import math
from typing import Any

import numpy as np

from certify import inputs
from certify.errors import InputError
from certify.inputs import Array
from certify.studies.layout import USUAL_SHIFT, Layout

PARAMETERS = ("separation", "shift", "tau", "step", "ratio", "noise", "lam")
# Points are ordered with these slowest, so that neighbours share a design.
DESIGN_PARAMETERS = ("step", "tau")
MAX_POINTS = 4_000_000
MAX_DESIGNS = 100_000


def checked_values(given: object, name: str) -> Array:
    """Return one value of a parameter, or a list of them."""
    values = inputs.reals(given, name)
    if values.ndim > 1 or not values.size:
        raise InputError(
            f"{name} must be a number or a list, and not empty; got shape {values.shape}"
        )
    if name == "shift" and (np.abs(values) > 0.5).any():
        raise InputError("shift is a share of the grid's step, from -0.5 to 0.5")
    if name == "ratio" and not values.all():
        raise InputError("ratio must not be 0")
    if name not in ("shift", "ratio"):
        inputs.positive(values.min(), name, or_zero=name in ("tau", "noise"))
    return values


def checked_parameters(given: dict[str, Any]) -> tuple[dict[str, Array], dict[str, float]]:
    """Return the swept parameters' values, and the fixed ones'. None is left out."""
    axes, fixed = {}, {}
    for name in (name for name in PARAMETERS if given[name] is not None):
        values = checked_values(given[name], name)
        if values.ndim:
            axes[name] = inputs.frozen(values)
        else:
            fixed[name] = float(values)
    if not 1 <= len(axes) <= 2:
        raise InputError(
            f"give a list of values for one or two of {', '.join(PARAMETERS)}; "
            f"got lists for {', '.join(axes) or 'none'}"
        )
    points = math.prod(map(len, axes.values()))
    designs = math.prod(len(axes[name]) for name in DESIGN_PARAMETERS if name in axes)
    if points > MAX_POINTS or designs > MAX_DESIGNS:
        raise InputError(
            f"a sweep has at most {MAX_POINTS:,} points and {MAX_DESIGNS:,} pairs of τ and step"
        )
    return axes, fixed


def with_defaults(
    layout: Layout, axes: dict[str, Array], fixed: dict[str, float], noisy: bool
) -> tuple[dict[str, Array], dict[str, float]]:
    """Return the parameters with every default filled in, and steps as the grids have them."""
    single = len(layout.pattern.amplitudes) == 1
    if single and ({"separation", "ratio"} & {*axes, *fixed}):
        raise InputError("separation and ratio need at least two spikes")
    defaults = {
        "separation": None if single else layout.usual_separation,
        "shift": USUAL_SHIFT if layout.pattern.first is None else None,
        "step": layout.step,
        "noise": layout.noise(None) if noisy else None,
    }
    fixed = {k: v for k, v in defaults.items() if v is not None and k not in axes} | fixed
    if "step" in axes:
        axes = axes | {"step": np.array([layout.rounded_step(h) for h in axes["step"].tolist()])}
    else:
        fixed["step"] = layout.rounded_step(fixed["step"])
    return axes, {name: fixed[name] for name in PARAMETERS if name in fixed}
