"""The settings that say what is measured."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import certify as ct
from certify import inputs
from certify.cli import values
from certify.cli.settings import Problem, Setting, flag
from certify.errors import InputError
from certify.files.data import read_data
from certify.inputs import Array
from certify.model.grid import MAX_DIMENSION
from certify.model.operator import MAX_SAMPLES, Operator

type Shape = tuple[int, ...] | None


@dataclass(frozen=True)
class Kind:
    """A kind of operator.

    Attributes:
        setting: The setting that chooses it.
        build: It takes that setting's value, the problem, and the data's shape if there are data,
            and returns the operator's factors.
        details: The other settings that it takes.
    """

    setting: Setting
    build: Callable[[Any, Problem, Shape], list[Operator]]
    details: tuple[str, ...] = ()


def _choice(name: str, read: Callable[[Any], Any], metavar: str, text: str) -> Setting:
    return Setting(name, read, metavar, text, rivals="operator")


def _family(name: str, kind: str, metavar: str, text: str) -> Kind:
    """Return the kind that takes one number, or one an axis."""
    return Kind(
        _choice(name, values.by_axis, metavar, text),
        lambda numbers, *_: [getattr(ct, kind)(number) for number in _axes(numbers)[0]],
    )


def _axes(*settings: Any) -> list[Any]:
    """Return each setting with one entry an axis; a single entry serves them all."""
    lists = [setting if isinstance(setting, list) else [setting] for setting in settings]
    count = max(map(len, lists))
    if count > MAX_DIMENSION or any(len(entries) not in (1, count) for entries in lists):
        raise InputError(f"give one value, or one for each of up to {MAX_DIMENSION} axes")
    return [entries * (count // len(entries)) for entries in lists]


def _array(value: Array | Path, problem: Problem) -> Array:
    return read_data(value, **problem.given("decimal")) if isinstance(value, Path) else value


def _samples(problem: Problem, default: Shape = None) -> list[Array]:
    """Return the sample points of each axis."""
    if "sample_points" in problem:
        return [_array(problem["sample_points"], problem)]
    if "samples" not in problem and default is not None:
        return [np.arange(float(length)) for length in default]
    if "samples" not in problem:
        raise InputError("this operator needs --samples START STOP COUNT, or --sample-points")
    starts, stops, counts = _axes(*problem["samples"])
    inputs.whole(np.prod(counts), "the count of samples", least=1, most=MAX_SAMPLES)
    sizes = [inputs.whole(n, "the count of samples", least=1, most=MAX_SAMPLES) for n in counts]
    return list(map(np.linspace, starts, stops, sizes, strict=True))


def _blur(sigma: Any, problem: Problem, shape: Shape) -> list[Operator]:
    return list(map(ct.GaussianBlur, *_axes(_samples(problem, shape), sigma), strict=True))


def _atoms(formula: str, problem: Problem, _: Shape) -> list[Operator]:
    samples, options = _samples(problem), problem.given("variables", "parameters", "period")
    if len(samples) > 1:
        samples = [np.stack(np.meshgrid(*samples, indexing="ij"), -1).reshape(-1, len(samples))]
    if "extent" in problem:
        options["extent"] = problem["extent"].tolist()
    return [ct.Atoms(formula, samples[0], **options)]


def _lines(problem: Problem, shape: Shape) -> dict[str, Any]:
    count = shape[0] if shape and "count" not in problem else problem["count"]
    return {"count": count, **problem.given("rate", "sign", "start", "max_damping")}


def measured_psf(path: Path, problem: Problem, shape: Shape = None) -> ct.MeasuredPSF:
    """Return the PSF in a file, for data of this shape."""
    options: dict[str, Any] = {"shape": shape} | problem.given("spacing", "stack", "shape")
    return ct.MeasuredPSF(
        _array(path, problem), background=problem.get("psf_background"), **options
    )


def _periods(value: object) -> Any:
    parts = value.split(",") if isinstance(value, str) else values.items(value)
    found = [None if item == "none" else values.formula(item) for item in parts]
    return found[0] if len(found) == 1 else found


_SAMPLED, _TIMED = ("samples", "sample_points"), ("count", "rate", "sign", "start")
KERNEL_KINDS = (
    _family("gaussian_kernel", "GaussianKernel", "SIGMA", "κ(x) = exp(−x²/2σ²)."),
    _family("cauchy_kernel", "CauchyKernel", "SIGMA", "κ(x) = 1/(1 + (x/σ)²)."),
    _family("sinc_kernel", "SincKernel", "FC", "The ideal low-pass filter on the line."),
    _family("dirichlet_kernel", "DirichletKernel", "FC", "The same on the circle [0, 1)."),
    _family("fejer_kernel", "FejerKernel", "FC", "Fejér's kernel on the circle."),
    _family("squared_fejer_kernel", "SquaredFejerKernel", "FC", "Its square."),
    Kind(
        _choice("kernel", values.text, "FORMULA", "Any κ, as a formula in x."),
        lambda formula, problem, _: [ct.Kernel(formula, **problem.given("parameters", "period"))],
        ("parameters", "period"),
    ),
    _family("fourier", "Fourier", "FC", "Atoms exp(−2πikx), k = −fc..fc."),
)
_SIMPLE_KINDS = (
    *KERNEL_KINDS,
    Kind(
        _choice("frequencies", values.points_or_path, "LIST|FILE", "The same, for these k."),
        lambda band, problem, _: [ct.Fourier(frequencies=_array(band, problem))],
    ),
    Kind(
        _choice("gaussian_blur", values.by_axis, "SIGMA", "Atoms exp(−(t − x)²/2σ²)."),
        _blur,
        _SAMPLED,
    ),
    Kind(
        _choice("laplace", values.switch, "", "Atoms exp(−t·x)."),
        lambda _, problem, __: list(map(ct.Laplace, _samples(problem))),
        _SAMPLED,
    ),
    Kind(
        _choice("atoms", values.text, "FORMULA", "Any atom, as a formula in t and x."),
        _atoms,
        (*_SAMPLED, "variables", "parameters", "period", "extent"),
    ),
    Kind(
        _choice("psf", values.path, "FILE", "A measured PSF: the picture of one bead."),
        lambda path, problem, shape: [measured_psf(path, problem, shape)],
        ("spacing", "stack", "shape", "psf_background"),
    ),
    Kind(
        _choice("lines", values.switch, "", "Atoms exp(2πi·f·t), at frequencies f."),
        lambda _, problem, shape: [ct.Lines(**_lines(problem, shape))],
        _TIMED,
    ),
    Kind(
        _choice("damped_lines", values.switch, "", "Atoms exp((2πi·f − d)·t), at (f, d)."),
        lambda _, problem, shape: [ct.DampedLines(**_lines(problem, shape))],
        (*_TIMED, "max_damping"),
    ),
)
DETAILS = {
    setting.name: setting
    for setting in (
        Setting("parameters", values.assignments, "a=1,b=2", "Values for a formula's names."),
        Setting("period", _periods, "PERIOD", "A formula's period, such as 1 or 2*pi."),
        Setting("samples", values.span, "START STOP COUNT", "Evenly spaced t.", rivals="samples"),
        Setting("sample_points", values.points_or_path, "LIST|FILE", "Any t.", rivals="samples"),
        Setting("variables", values.words, "x,y", "The coordinates in an atom's formula."),
        Setting("extent", values.points, "LOW,HIGH", "The positions that such atoms cover."),
        Setting("spacing", values.by_axis, "STEP", "The distance between a PSF's samples."),
        Setting("stack", values.word, "KIND", "What a 3-D PSF means: volume, plane or depth."),
        Setting("shape", values.by_axis, "ROWS,COLUMNS", "The data's shape, if not the PSF's."),
        Setting("psf_background", values.real, "LEVEL", "The level to take off the PSF."),
        Setting("count", values.integer, "N", "The number of samples of spectral lines."),
        Setting("rate", values.real, "HZ", "Samples per unit of time. Default: 1."),
        Setting("sign", values.integer, "±1", "The sign of the lines' exponent. Default: +1."),
        Setting("start", values.real, "TIME", "The time of the first sample. Default: 0."),
        Setting("max_damping", values.real, "D", "The fastest decay that is searched."),
    )
}
_FACTOR = Setting(
    "factor",
    values.text,
    "'FLAGS'",
    "One factor of a product, as in '--fourier 5'. Repeat it.",
    rivals="operator",
    repeats=True,
    parts=(*(kind.setting for kind in _SIMPLE_KINDS), *DETAILS.values()),
)
KINDS = (*_SIMPLE_KINDS, Kind(_FACTOR, lambda factors, *_: [*map(operator_of, factors)]))
OPERATOR = {
    "Operator (one of these; a list such as 0.1,0.2 gives a product)": [k.setting for k in KINDS],
    "Operator's details": list(DETAILS.values()),
}
KERNEL = {
    "Kernel (one of these)": [kind.setting for kind in KERNEL_KINDS],
    "Kernel's details": [DETAILS["parameters"], DETAILS["period"]],
}


def chosen_kind(problem: Problem) -> Kind | None:
    """Return the kind of operator that the problem names, if any."""
    return next((k for k in KINDS if problem.get(k.setting.name, False) is not False), None)


def operator_of(problem: Problem, dimension: int = 1, shape: Shape = None) -> Operator:
    """Return the problem's operator.

    Args:
        problem: The settings.
        dimension: That of the grid or the spikes. An operator of one axis is repeated up to it.
        shape: That of the data, which stands in for settings that were left out.
    """
    kind = chosen_kind(problem)
    if kind is None:
        raise InputError(
            f"say what is measured, as with {flag('gaussian_kernel')} SIGMA: --help lists the ways"
        )
    problem.refuse([name for name in DETAILS if name not in kind.details], kind.setting.name)
    factors = kind.build(problem[kind.setting.name], problem, shape)
    if len(factors) == 1 and factors[0].dimension == 1:
        factors *= min(dimension, MAX_DIMENSION)
    return factors[0] if len(factors) == 1 else ct.Product(*factors)
