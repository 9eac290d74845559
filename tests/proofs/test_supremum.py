"""`supremum` against closed forms and against mpmath."""

import json
import math
import pickle
from fractions import Fraction

import matplotlib.pyplot as plt
import mpmath
import numpy as np
import pytest
import sympy as sp
from flint import arb
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import certify as ct
from certify.symbolic.functions import FUNCTIONS

LINE, HALF_LINE, UNIT = (-math.inf, math.inf), (0, math.inf), (0, 1)
LEMMA_5 = "(1 + tau^2*x^2 + 2*{}*abs(x*(tau^2*x^2 + 1 - tau^2)))*exp(-x^2)"
FAR = {"x": (0.3, math.inf), "tau": (0.8, 1)}


@pytest.mark.parametrize(
    ("formula", "box", "exact"),
    [
        ("exp(-((x - pi/7)/1e-7)^2)", {"x": UNIT}, "1"),
        ("max(sin(9*x), 2/(1 + ((x - 1/3)/1e-7)^2))", {"x": UNIT}, "2"),
        ("x^2*exp(-x^2)", {"x": LINE}, "1/E"),
        ("exp(-(x - 1000)^2)", {"x": LINE}, "1"),
        ("x^5*exp(-x)", {"x": HALF_LINE}, "(5/E)**5"),
        ("x*exp(-x/1e9)/1e9", {"x": HALF_LINE}, "1/E"),
        ("x*exp(-x*1e9)*1e9", {"x": HALF_LINE}, "1/E"),
        ("(x^2 + 3*x)/(x^2 + 1)", {"x": LINE}, "(1 + sqrt(10))/2"),
        ("x/(1 + x)", {"x": HALF_LINE}, "1"),
        ("atan(x)", {"x": LINE}, "pi/2"),
        ("exp(x)/(1 + exp(x))^2", {"x": LINE}, "1/4"),
        ("sinh(x)/cosh(x)^2", {"x": LINE}, "1/2"),
        ("log(x)/x", {"x": (1, math.inf)}, "1/E"),
        ("x^(1/x)", {"x": (1, math.inf)}, "exp(1/E)"),
        ("exp(x + x*y - x^2 - y^2)", {"x": LINE, "y": LINE}, "exp(1/3)"),
        ("1e-6/(x^2 - 2*x + 1.000001)", {"x": LINE}, "1"),
        ("x*exp(-x)", {"x": (sp.Rational(1, 10), sp.oo)}, "1/E"),
        ("x^3 - x^4", {"x": LINE}, "27/256"),
        ("x*exp(-a*x)", {"x": HALF_LINE, "a": (0.5, 2)}, "2/E"),
        ("(x + y)/(1 + x^2 + y^2)", {"x": LINE, "y": LINE}, "1/sqrt(2)"),
        ("x*y*z*w*exp(-x - y - z - w)", dict.fromkeys("xyzw", HALF_LINE), "exp(-4)"),
        ("(x - 2)*(y - 3)", {"x": (0, 3), "y": (0, 5), "unused": LINE}, "6"),
        ("x + w - (x - y)^2 - (y - z)^2 - (z - w)^2 - w^2", dict.fromkeys("xyzw", (0, 3)), "7/4"),
        ("2*x*y - x^2 - y^2", {"x": UNIT, "y": UNIT}, "0"),
        ("sin(x + y)", {"x": (0, 3), "y": (0, 3)}, "1"),
        ("min(sin(x), cos(x))", {"x": (0, 2)}, "1/sqrt(2)"),
        ("-abs(x - 1/3)", {"x": UNIT}, "0"),
        ("sign(x - 1/3) - x", {"x": UNIT}, "2/3"),
        ("sin(x)/x", {"x": LINE}, "1"),
        ("(1 - cos(x))/x^2", {"x": (-1, 2)}, "1/2"),
        ("y*abs(x/(exp(x) - 1))", {"x": HALF_LINE, "y": (0, 2)}, "2"),
        ("(1 - cos(x*y))/x^2", {"x": (-1, 1), "y": (0, 2)}, "2"),
        ("abs(y)*(sin(x) - x*cos(x))/x^3", {"x": UNIT, "y": (-3, 1)}, "1"),
        ("x*besselk(1, x)", {"x": HALF_LINE}, "1"),
        ("x^1.5*besselk(0.5, x)", {"x": HALF_LINE}, "sqrt(pi/2)/E"),
        ("besselj(1.5, x)/x^1.5", {"x": HALF_LINE}, "sqrt(2/pi)/3"),
        ("(x^2 - 1)/(x - 1)", {"x": (0, 2)}, "3"),
        ("sqrt(0.09 - x^2) + x", {"x": (-0.3, 0.3)}, "3*sqrt(2)/10"),
        ("sqrt(x - x^2)", {"x": UNIT}, "1/2"),
        ("-x*log(x)", {"x": UNIT}, "1/E"),
        ("-1/x^2", {"x": (-1, 1)}, "-1"),
        ("(x - 0.1)*1e20", {"x": (0, 0.1)}, "0"),
        ("3", {"x": LINE}, "3"),
    ],
)
def test_closed_forms(formula, box, exact):
    found = ct.supremum(formula, box)
    assert sp.Rational(found.lower) <= sp.sympify(exact) <= sp.Rational(found.upper)
    assert found.converged
    assert found.upper - found.lower < 1e-9
    assert all(low <= found.where[name] <= high for name, (low, high) in box.items())


@pytest.mark.parametrize(
    ("formula", "box"),
    [
        ("1/x", {"x": (-1, 1)}),
        ("besselk(0, x)", {"x": UNIT}),
        ("x^0.99*besselk(1, x)", {"x": UNIT}),
        ("1e-30/(x^2 - 2)", {"x": (0, 2)}),
        ("tan(x)", {"x": (0, 2)}),
        ("1/(x - y)", {"x": UNIT, "y": UNIT}),
        ("(sin(x - 0.3) + 1e-200)/(x - 0.3)", {"x": UNIT}),
        ("(1 - cos(x))/x^3", {"x": UNIT}),
        ("(1 - cos(x*y) + 1e-200*x*y)/x^2", {"x": UNIT, "y": (1, 1)}),
        ("sqrt(x)", {"x": (-1, 1)}),
        ("tanh(asin(2)*x)", {"x": UNIT}),
        ("sin(sqrt(x)) - x", {"x": (-10, 1)}),
        ("y + 0.5*cos(log(x))", {"x": (-2, -1), "y": UNIT}),
        ("exp(-x^2) + 1e-200*x", {"x": LINE}),
        ("log(x)", {"x": (1, math.inf)}),
    ],
)
def test_poles_growth_and_gaps_in_the_domain_give_no_finite_bound(formula, box):
    found = ct.supremum(formula, box)
    assert found.upper == math.inf
    assert not found.converged
    assert "no bound" in found.reason
    assert "Proved" not in repr(found)


def test_a_witness_is_never_where_the_formula_is_undefined():
    assert ct.supremum("sin(sqrt(x)) - x", {"x": (-10, 1)}).lower < 0.24


def test_lemma_5_is_proved_and_its_variants_are_refuted():
    found = ct.supremum(LEMMA_5.format("min(0.1, (1 - tau^2)/2)"), FAR)
    assert found.lower <= 1.09 * math.exp(-0.09) <= found.upper < found.lower + 1e-9
    assert found.decide(0.9962).status == "proved"
    refuted = found.decide(0.9961)
    assert (refuted.holds, refuted.where) == (False, {"x": 0.3, "tau": 1.0})
    variant = ct.supremum(LEMMA_5.format(0.1), FAR)
    assert variant.lower == pytest.approx(1.001120220346, abs=1e-9)
    assert not variant.decide(0.9962)


def test_a_claim_inside_the_enclosure_is_searched_again_even_after_pickling():
    found = pickle.loads(pickle.dumps(ct.supremum("x*sin(x)", {"x": (0, 10)}, tol=0.5)))
    assert found.lower < 7.9167273 < 7.9167274 < found.upper
    assert found.decide(7.9167274).holds is True
    assert found.decide(7.9167273).holds is False
    assert json.loads(json.dumps(found.to_dict()))["where"] == found.where


def test_a_claim_beyond_the_budget_is_undecided():
    found = ct.supremum("sin(x)^2 + cos(x)^2", {"x": (0, 10)}, budget=100)
    assert found.lower <= 1 <= found.upper
    assert "budget" in found.reason
    assert found.decide(1).status == "undecided"


UNARY = (
    "sin({}) cos({}) exp(-({})**2) atan({}) tanh({}) Abs({}) sqrt(Abs({})) 1/(1+({})**2) ({})**3"
)
UNARY += " log(1+({})**2) exp(-{}) 1/({}) sqrt({}) sign({}) erf({}) 1/cosh({})"
UNARY += " ((1-cos({0}))/({0})**2) ((exp(y*{0})-1)/({0})) asinh({}) besselj(1,{})"
BINARY = "({}+{}) ({}-{}) ({}*{}) ({}/{}) Min({},{}) Max({},{})"
formulas = st.recursive(
    st.sampled_from(["x", "x", "y", "(x-1/3)", "(3*y)", "2"]),
    lambda parts: (
        st.builds(str.format, st.sampled_from(UNARY.split()), parts)
        | st.builds(str.format, st.sampled_from(BINARY.split()), parts, parts)
    ),
    max_leaves=6,
)
sides = st.sampled_from([(-2, 3), (0.1, 0.7), (0, 1), (-7.5, -1), (2, 40), (0.5, math.inf), LINE])


@settings(max_examples=60)
@given(formulas, sides, sides)
def test_no_high_precision_sample_exceeds_upper(formula, x_side, y_side):
    check_against_mpmath(formula, {"x": x_side, "y": y_side})


def check_against_mpmath(formula, box):
    try:
        found = ct.supremum(formula, box, tol=1e-6, budget=300)
    except ct.InputError:  # such as 1/(x − x)
        assume(False)
    exact = sp.lambdify(sp.symbols("x y"), sp.sympify(formula), "mpmath")

    def value(*point):
        try:
            return mpmath.mpmathify(exact(*(mpmath.mpf(repr(float(x))) for x in point)))
        except ZeroDivisionError, TypeError, OverflowError:
            return None

    def samples(low, high):
        low, high = max(low, -30), min(high, 30)
        return [low + (high - low) * (n * 0.6180339887 % 1) for n in range(12)] + [high]

    with mpmath.workdps(60):
        slack = mpmath.mpf("1e-40")  # mpmath's own rounding
        for x in samples(*box["x"]):
            for y in samples(*box["y"]):
                if isinstance(sample := value(x, y), mpmath.mpf):
                    assert sample <= found.upper + slack
        if found.where and max(map(abs, found.where.values())) < 1e3:
            witness = value(*found.where.values())
            assert witness is None or witness.real >= found.lower - slack


@pytest.mark.parametrize(
    ("formula", "box", "options"),
    [
        ("x", {}, {}),
        ("x", [(0, 1)], {}),
        ("x", dict.fromkeys("vwxyz", UNIT), {}),
        ("x", {"x": (1, 0)}, {}),
        ("x", {"x": (0, math.nan)}, {}),
        ("x", {"x": (math.inf, math.inf)}, {}),
        ("x", {"x": (sp.pi, sp.pi)}, {}),
        ("x", {"x": (0, "I")}, {}),
        ("x", {"x": (0, "y")}, {}),
        ("x", {"x": 1}, {}),
        ("x", {"x": "01"}, {}),
        ("x", {"x": (0, 1, 2)}, {}),
        ("x + y", {"x": UNIT}, {}),
        ("I*x", {"x": UNIT}, {}),
        ("9**9**9**9", {"x": UNIT}, {}),
        ("x", {"x": UNIT}, {"tol": 0}),
        ("x", {"x": UNIT}, {"budget": 1e13}),
    ],
)
def test_bad_input(formula, box, options):
    with pytest.raises(ct.InputError):
        ct.supremum(formula, box, **options)


def test_the_plot_shows_a_narrow_peak():
    ax = ct.supremum("exp(-((x - 1/3)/1e-7)^2)", {"x": UNIT}).plot()
    assert ax.lines[0].get_ydata().max() == pytest.approx(1)
    plt.close(ax.figure)


@pytest.mark.parametrize("end", [sp.pi, "pi", "sqrt(2)/7", Fraction(1, 3), 10**20 + 1])
@pytest.mark.parametrize("sign", [1, -1])
def test_ends_that_are_no_floats(end, sign):
    exact = sp.sympify(end)
    found = ct.supremum(f"{sign}*x", {"x": (0, end) if sign > 0 else (end, math.inf)})
    assert found.converged
    assert sp.Rational(found.lower) <= sign * exact <= sp.Rational(found.upper)
    assert sign * sp.Rational(repr(found.where["x"])) <= sign * exact


def test_symbols_name_variables_parameters_and_the_witness():
    x, y, a = sp.symbols("x y a", real=True)
    where = ct.supremum(a * x - y, {x: (0, 1), y: (2, 3)}, parameters={a: 2}).where
    assert where == {"x": 1, "y": 2}
    assert (where[x], where[y]) == (where[0], where[1]) == (1, 2)
    with pytest.raises(KeyError):
        where["z"]


@pytest.mark.parametrize(
    ("formula", "side", "near"),
    [
        ("besseli(0, x)", (0, 120), None),
        ("exp(-x)*besseli(1, x)", (0, 50), 1.5),
        ("bessely(0, x)", (0.1, 150), 2.2),
        ("besselj(1/2, x)", (0, 50), 1.2),
        ("exp(-x)*besseli(0, x)*sqrt(x)", (0, 120), 0.8),
        ("besselj(1, x)", (0, math.inf), 1.8),
        ("bessely(0, x)", (1, math.inf), 2.2),
        ("x^3*besselk(0.3, x)", (1, math.inf), 2.5),
        ("x*besselk(0, x)", (0, math.inf), 0.6),
        ("x*besselk(-0.3, x)", (0, 5), 0.6),
        ("(x - 1)*besselk(0, (x - 1)^2)", (1, 3), 1.4),
        ("-besselk(0, x)", (0, 1), None),
    ],
)
def test_bessel_functions_on_long_ranges(formula, side, near):
    f = sp.lambdify(sp.Symbol("x"), sp.sympify(formula), "mpmath")
    with mpmath.workdps(40):
        top = f(side[1] if near is None else mpmath.findroot(lambda x: mpmath.diff(f, x), near))
        found = ct.supremum(formula, {"x": side}, budget=2000)
        assert found.converged
        assert found.lower <= top <= found.upper


@pytest.mark.parametrize("kind", "jyi")
@pytest.mark.parametrize("order", ["0", "1", "-2", "-3", "1/2", "-1/3", "-3/2", "15/2"])
def test_bessel_balls_hold_their_values(kind, order):
    order, rng = Fraction(order), np.random.default_rng(0)
    centres = [0.4, 1.3, 3, 9, 40] + [-2, 0.01] * (order.denominator == 1 and kind != "y")
    for centre in centres:
        radius = rng.uniform(0.02, 0.3)
        ball = FUNCTIONS[f"bessel{kind}"].ball(arb(centre, radius), order)
        assert ball.is_finite() or centre < 1
        for x in np.linspace(centre - radius, centre + radius, 5)[: 5 * ball.is_finite()]:
            value = float(getattr(mpmath, f"bessel{kind}")(float(order), x).real)
            assert ball.overlaps(arb(value, 1e-13 * abs(value)))


def test_the_airy_patterns_derived_formulas_stand_for_their_limits():
    airy = ct.Kernel("(2*besselj(1, x)/x)^2")  # 1 − x²/4 + 5x⁴/192 − …, so κ̃₄(0) = 5/2
    for formula, top in (airy.normalized(4), 2.5), (airy.K0, 1):
        found = ct.supremum(formula, {"x": (0, 3), "tau": (0.8, 0.9)}, budget=2000)
        assert found.converged
        assert found.lower <= top <= found.upper


def test_abs_of_a_kernels_own_expression():
    kernel = ct.GaussianKernel(1)
    found = ct.supremum(kernel.K0 + abs(kernel.K1) / 5, {"x": (0.3, 5), "tau": (0.8, 1)})
    assert found.upper == pytest.approx(1.001120220346, abs=2e-9)
