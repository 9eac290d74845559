import pickle

import mpmath
import numpy as np
import pytest
from flint import arb

import certify as ct
from certify import arithmetic
from certify.model import taylor

SAMPLES = np.linspace(0, 1, 11)
PIXELS = np.stack(np.meshgrid(np.arange(4.0), np.arange(3.0)), -1).reshape(-1, 2)


def assert_jets(atoms, function, x, order=2):
    """Compare floats and balls with mpmath's derivatives, a hair away from any singularity."""
    orders = taylor.multi_indices(atoms.dimension, order)
    with mpmath.workdps(120):
        at = [mpmath.mpf(repr(c)) + mpmath.mpf(10) ** -25 / (3 + k) for k, c in enumerate(x)]
        rows = atoms.samples.reshape(len(atoms.samples), -1).tolist()
        samples = [[mpmath.mpf(repr(c)) for c in row] for row in rows]
        step = mpmath.mpf(10) ** -15
        exact = [
            [mpmath.diff(lambda *p, t=t: function(*t, *p), at, alpha, h=step) for t in samples]
            for alpha in orders
        ]
    exact = np.array(exact, complex)
    allowed = 3e-14 * abs(exact).max(1, keepdims=True)
    assert (abs(atoms.jets(np.array(x), order) - exact) <= allowed).all()
    with arithmetic.precision(256) as lift:
        balls = atoms.jets(lift(x), order)
    assert (abs(arithmetic.to_float(balls) - exact) <= allowed / 100).all()
    assert (arithmetic.radius(balls) < allowed / 1e6).all()


@pytest.mark.parametrize("x", [0.3, float(SAMPLES[3]), 0.5, 0.5 + 1e-9, 0.0, 0.437])
@pytest.mark.parametrize(
    ("formula", "function"),
    [
        ("sinc(9*(t - x))", lambda u: mpmath.sin(9 * u) / (9 * u)),
        ("sin(9*(t - x))/(x - t)", lambda u: -mpmath.sin(9 * u) / u),
        ("(1 - cos(t - x))/(t - x)^2", lambda u: (1 - mpmath.cos(u)) / u**2),
        ("exp(-(t - x)^2/0.02 + 3*I*(t - x))", lambda u: mpmath.exp(-50 * u**2 + 3j * u)),
        (
            "sin(7*pi*(t - x))/sin(pi*(t - x))",
            lambda u: mpmath.sinpi(7 * u) / mpmath.sinpi(u),
        ),
    ],
)
def test_values_at_and_near_samples(formula, function, x):
    assert_jets(ct.Atoms(formula, SAMPLES), lambda t, x: function(t - x), [x])


@pytest.mark.parametrize("x", [[1.0, 2.0], [1.0, 1e-8], [0.37, 1.61]])
def test_an_airy_pattern_on_pixels(x):
    def airy(t1, t2, x, y):
        r = 3 * mpmath.hypot(t1 - x, t2 - y)
        return (2 * mpmath.besselj(1, r) / r) ** 2

    r = "(3*sqrt((t1 - x)^2 + (t2 - y)^2))"
    assert_jets(ct.Atoms(f"(2*besselj(1, {r})/{r})^2", PIXELS, ("x", "y")), airy, x)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
def test_a_formula_matches_the_built_in_operator(unit):
    atoms = ct.Atoms("exp(-(t - x)^2/(2*s^2))", unit * SAMPLES, parameters={"s": 0.1 * unit})
    x = unit * np.random.default_rng(0).uniform(0, 1, (2, 3, 1))
    scale = (0.1 * unit) ** np.arange(4)[:, None]
    expected = ct.GaussianBlur(unit * SAMPLES, 0.1 * unit).jets(x, 3) * scale
    assert pickle.loads(pickle.dumps(atoms)).jets(x, 3) * scale == pytest.approx(
        expected, abs=1e-14
    )
    assert atoms.extent == (None,)
    assert not atoms.is_complex


def test_three_variables_periods_and_extents():
    atoms = ct.Atoms(
        "exp(2*pi*I*t1*x - t2*y)*cos(t1*z)",
        PIXELS,
        ("x", "y", "z"),
        period=(1, None, "2*pi"),
        extent=(None, (0, 2), None),
    )
    assert atoms.is_complex
    assert atoms.extent == ((0, 1), (0, 2), (0, 2 * np.pi))
    assert_jets(
        atoms,
        lambda a, b, x, y, z: mpmath.expjpi(2 * a * x) * mpmath.exp(-b * y) * mpmath.cos(a * z),
        [0.1, 0.2, 0.3],
    )


@pytest.mark.parametrize("formula", ["1/(t - x)", "1/(t - x)^2", "sqrt(t - x)", "abs(t - x)"])
def test_a_pole_or_kink_is_reported(formula):
    atoms = ct.Atoms(formula, SAMPLES)
    with pytest.raises(ct.InputError, match=r"x = 0\.5"):
        atoms.jets(np.array([0.5]), 1)
    with arithmetic.precision(128):
        assert (arithmetic.radius(atoms.jets(np.array([arb(0.5)]), 1))[1] >= 1).any()


@pytest.mark.parametrize(
    "change",
    [
        *({"samples": bad} for bad in ([], [np.nan], PIXELS, np.ones((2, 2, 2)), 1.0)),
        *({"variables": bad} for bad in ((), ("x", "x"), ("x", "y"), ("t",), (1,), None)),
        *({"extent": bad} for bad in ((1, 0), 1, (0, 1, 2))),
        *({"period": bad} for bad in (1, 0, (1, 2))),
    ],
)
def test_bad_arguments_are_refused(change):
    with pytest.raises(ct.InputError):
        ct.Atoms(**{"formula": "exp(-t*x)", "samples": SAMPLES, **change})
