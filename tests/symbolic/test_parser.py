from contextlib import suppress
from fractions import Fraction

import numpy as np
import pytest
import sympy
from flint import arb
from hypothesis import given, settings
from hypothesis import strategies as st

import certify as ct
from certify.symbolic.guarded import FUNCTIONS
from certify.symbolic.parser import parse, symbol
from certify.symbolic.program import Program

x = symbol("x")
R = sympy.Rational


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0.1*x", x / 10),
        ("0.12345678901234567890123", R(12345678901234567890123, 10**23)),
        ("-x^2 + 2^-1", -(x**2) + R(1, 2)),
        ("2^3^2 - 1 - 2/4/2", 511 - R(1, 4)),
        ("e^x\n * ln(2)", sympy.exp(x) * sympy.log(2)),
        ("exp(−2j*π*x)", sympy.exp(-2 * sympy.I * sympy.pi * x)),
        ("e^(-x²) + 2·x⁻¹ − 3×x¹²", sympy.exp(-(x**2)) + 2 / x - 3 * x**12),
        ("2^(-(x/1e-9)^2)", 2 ** (-(10**18) * x**2)),
        ("exp(-4*log(2)*x^2/1e-18)", sympy.exp(-4 * 10**18 * sympy.log(2) * x**2)),
        ("+".join(["x"] * 500), 500 * x),
    ],
)
def test_text_is_read_exactly(text, expected):
    assert parse(text, ["x"]) == expected


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("2x", r"2\*x"),
        ("sin x", r"sin\(x\)"),
        ("x(1 - x)", r"x\*\("),
        ("|x|", r"abs\(x\)"),
        ("np.exp(x)", "no prefix"),
        ("np.sinc(x)", r"sinc\(pi\*x\)"),
        ("f(x) = x", "right-hand side"),
        (r"\frac{1}{x}", "LaTeX"),
    ],
)
def test_a_common_slip_is_told_what_to_write(text, advice):
    with pytest.raises(ct.InputError, match=advice):
        parse(text, ["x"])


@pytest.mark.parametrize("text", ["(12*x)^p", "exp(p*log(12))*x^p", "sqrt(144*x^2)^p"])
def test_a_long_decimal_exponent_is_exact_and_quick(text):
    value = parse(text, ["x"], {"p": 0.99999999977}).subs(x, 2)
    assert abs(value.n(40) - sympy.Float(24, 40) ** sympy.Float("0.99999999977", 40)) < 1e-35


@pytest.mark.parametrize("base", ["2", "(1 + sqrt(2))"])
def test_a_root_of_huge_degree_is_compared_without_its_minimal_polynomial(base):
    assert float(parse(f"max({base}^1e-200, 1)", [])) == 1


def test_parameters_are_exact_and_may_hide_constants():
    values = {"σ": 0.07, "lambda": Fraction(1, 3), "e": np.int8(2), "w": "2*pi"}
    assert parse("σ*lambda*e*w*x", ["x"], values) == R(7, 75) * sympy.pi * x


def test_sympy_symbols_are_matched_by_name():
    plain, s = sympy.Symbol("x"), sympy.Symbol("s", positive=True)
    assert parse(sympy.exp(-0.1 * plain**2 / s), ["x"], {"s": 2}) == sympy.exp(-(x**2) / 20)


@pytest.mark.parametrize(
    "formula",
    [
        *("", "2x", "x +", "(x", "x, x", "y", "f(x)", "sin(x, x)", "sin", "sin(*x)", "True", "..."),
        *("x.real", "x[0]", "'x'", "x if x else 1", "x // 2", "x % 2", "0x10", "x\0", "x # note"),
        *("__import__(os)", "lambda: 1", "(x for x in x)", "sin(x)(x)", "1/0", "log(0)", "0^-1"),
        *("9**9**9**9", "9^9^9", "x^1e9", "(2*x)^1001", "((((9^99)^99)^99)^99)", "1e999999999"),
        *("(((3*x)^999)^999)^999", "exp(1e12*log(3))", "exp(x*(1e12*log(3) + x))", "1e-999"),
        *("(3^(1e12*x))^(1/x)", "exp(exp(exp(exp(9))))", "gamma(1e9)", "besselj(1e9, x)"),
        *("besselj(x, 1)", "2^(x + 1e12)", "exp(1e12*x*log(3))^(1/x)", "1e300*1e300"),
        *("exp(1e9*yv(-1, 1e-200))", "max(x, I)", "max(x, acosh(0.3))"),
        *("sign(2j - 1)", "max(0, (-2)^x)", "acos(cos(1e299))", "cosh(cosh((x + I)^99))"),
        *("log(" * 22 + "2" + ")" * 22, "sech(" * 22 + "x + I" + ")" * 22),
        *("-" * 3000 + "x", "(" * 1000 + "x" + ")" * 1000, "sin(" * 30 + "x" + ")" * 30),
        *("x+" * 5000 + "x", "9" * 3000, None, 3, b"x"),
        sympy.Function("f")(x),
        sympy.Integral(x, x),
        sympy.Pow(9, sympy.Pow(9, 99, evaluate=False), evaluate=False),
        sympy.oo * x,
    ],
    ids=lambda formula: ascii(formula)[:24] if isinstance(formula, str) else type(formula).__name__,
)
def test_refused(formula):
    with pytest.raises(ct.InputError):
        parse(formula, ["x"])


@pytest.mark.parametrize(
    "values", [{"x": 1}, {"a": np.nan}, {"a": [1, 2]}, {1: 1}, {"a": None}, [1]]
)
def test_bad_parameters_are_refused(values):
    with pytest.raises(ct.InputError):
        parse("x", ["x"], values)


UNARY = sorted(set(FUNCTIONS) - {"min", "max"} - {name for name in FUNCTIONS if "bessel" in name})
formulas = st.recursive(
    st.sampled_from(["x", "x", "x", "0", "1", "2", "0.37", "999", "1e9", "1e-200", "pi", "I"]),
    lambda part: st.one_of(
        st.builds("({}{}{})".format, part, st.sampled_from("+-*/^"), part),
        st.builds("{}({})".format, st.sampled_from(UNARY), part),
        st.builds("{}({},{})".format, st.sampled_from(["min", "max", "jv", "kv"]), part, part),
    ),
    max_leaves=8,
)


@settings(max_examples=150)
@given(formulas | st.text("x019.e+-*/^(), _sin'[", max_size=12))
def test_any_text_compiles_or_is_refused(text):
    with suppress(ct.InputError):
        program = Program.of([parse(text, ["x"])], [x]).derivatives([(0,), (1,)])
        assert len(program.floats(0.3)) == len(program.balls(arb(0.3))) == 2
