import mpmath
import numpy as np
import pytest
import sympy
from flint import arb

from certify import arithmetic
from certify.symbolic import rounding
from certify.symbolic.parser import parse, symbol
from certify.symbolic.program import Program
from certify.symbolic.series import across_singularity, taylor

x = symbol("x")
FORMULAS = [
    *(f"{name}(x/2)" for name in ("exp", "log", "sqrt", "sin", "cos", "tan", "cot", "sinc")),
    *(f"{name}(x/2)" for name in ("sinh", "cosh", "tanh", "coth", "sech", "erf", "erfc")),
    *(f"{name}(x/2)" for name in ("asin", "acos", "atan", "asinh", "atanh")),
    *(f"bessel{kind}({order}, 3*x)" for kind in "jyik" for order in (0, 2.5, -0.3)),
    *(
        "acosh(1 + x)",
        "x^x",
        "2^x",
        "abs(x - 1)^3",
        "max(x, x^2, 0.2)",
        "min(1, x)^2",
        "cosh(x)^-3",
    ),
    *(
        "besselj(1, x)",
        "besselk(1, x)",
        "x^2*gamma(2.2)*besselj(1, 2)/sqrt(pi)",
        "(x - 2)^-5",
        "sign(x - 1)*x^3",
    ),
]


def compiled(formula):
    return Program.of([parse(formula, ["x"])], [x])


def reference(formula, point, order):
    function = sympy.lambdify(x, parse(formula, ["x"]), "mpmath")
    with mpmath.workdps(40):
        return [arb(str(value)) for value in mpmath.diffs(function, mpmath.mpf(point), order)]


@pytest.mark.parametrize("formula", FORMULAS)
def test_floats_balls_and_series_agree_with_mpmath(formula):
    program = compiled(formula).derivatives([(0,), (1,), (2,), (3,)])
    for point in (0.625, 1.375):
        with arithmetic.precision(128):
            truth = reference(formula, point, 3)
            wide = program.balls(arb(point + 0.01, 0.02))
            narrow = program.balls(arb(point))
            (terms,) = taylor(program, arb(point), 4)
            for j, value in enumerate(truth):
                assert wide[j].is_finite()
                assert wide[j].overlaps(value + arb(0, 1e-30))
                assert abs(narrow[j] - value) < 1e-28
                assert abs(terms[j] * [1, 1, 2, 6][j] - value) < 1e-28
        assert program.floats(point) == pytest.approx([float(v) for v in truth], rel=1e-12)


@pytest.mark.parametrize(
    "formula",
    [
        *(f"bessel{kind}({order}, x)" for kind in "jyik" for order in (0, 1, 2.2, 3.5, 12, 49)),
        *("erf(x)", "erfc(x)", "sinc(x)", "tan(x)", "x^x", "(1 - cos(x))^2/x^4", "1/sinh(x)"),
    ],
)
def test_the_running_error_bounds_the_true_error(formula):
    program = compiled(formula).derivatives([(0,), (1,)])
    points = np.append(np.geomspace(1e-9, 1, 15), np.random.default_rng(0).uniform(1, 60, 45))
    estimates = rounding.with_errors(program)((points, 0.0))
    with arithmetic.precision(256):
        truth = np.array([program.balls(arb(point)) for point in points]).T
        for (values, bounds), exact in zip(estimates, truth, strict=True):
            claimed = np.isfinite(values) & np.isfinite(bounds)
            assert claimed.mean() > 0.7
            errors = abs(exact[claimed] - values[claimed].astype(object)).astype(float)
            assert (errors <= bounds[claimed]).all()


def test_a_ball_is_nan_where_the_formula_may_be_undefined():
    for formula in ("sqrt(x)", "1/x", "log(x)", "x^2*besselk(2, x)", "max(1/x, 0)", "abs(1/x)"):
        assert not compiled(formula).balls(arb(0, 0.1))[0].is_finite()


def test_a_removable_singularity_is_enclosed_and_a_pole_is_not():
    with arithmetic.precision(128):
        ball = arb("0.3") + arb(0, 1e-25)
        jet = across_singularity(
            compiled("sin(x - 0.3)^2/(1 - cos(x - 0.3))"), ball, [arb.nan()] * 3
        )
        for value, truth in zip(jet, (2, 0, -1), strict=True):  # it is 1 + cos(x − 0.3)
            assert value.contains(truth)
            assert value.rad() < 1e-22
        pole = compiled("(sin(x - 0.3) + 1e-30)/(x - 0.3)")
        assert not across_singularity(pole, ball, [arb.nan()])[0].is_finite()
