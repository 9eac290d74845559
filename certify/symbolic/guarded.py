"""SymPy's sums, products, powers and functions, each sized up before it is formed.

SymPy simplifies as it builds, and would happily expand 9^9^9^9. These raise `InputError` instead.
"""

import math
from typing import Any

import sympy

from certify.errors import InputError

MAX_EXPONENT = 1000
MAX_BESSEL_ORDER = 50
MAX_COMPARED = 16  # by min or max: SymPy compares every pair
MAX_DECADES = 300  # every constant fits a float64
MAX_BITS = 4096  # of an exact numerator or denominator
MAX_SPLIT_TERMS = 500  # see `_split_terms`
_SHORT_ROOTS = 600  # roots whose degree divides this stay so in products: see `_raised`

_HYPERBOLIC = ("sinh", "cosh", "tanh", "coth", "sech")
_BESSEL = ("besselj", "bessely", "besseli", "besselk")
_OTHERS = "exp log sqrt sin cos tan cot asin acos atan asinh acosh atanh sinc erf erfc gamma sign"
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(sympy, name) for name in (*_OTHERS.split(), *_HYPERBOLIC, *_BESSEL)},
    **{"abs": sympy.Abs, "min": sympy.Min, "max": sympy.Max},
}


def out_of_range() -> InputError:
    """Return the error for a constant past the limits."""
    return InputError(
        f"a constant in the formula is too large, too small or too long: the limits are "
        f"1e±{MAX_DECADES} and {MAX_BITS:,} bits"
    )


def checked(expression: sympy.Expr) -> sympy.Expr:
    """Return an expression whose outermost constants are finite and within the limits."""
    if expression.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.AccumBounds):
        raise InputError("the formula divides by zero or is infinite")
    if _bits(expression) > MAX_BITS:
        raise out_of_range()
    for constant in (expression, *expression.args):
        if constant.is_number and constant != 0:
            size = abs(complex(constant) if constant.is_Rational else complex(constant.evalf(5)))
            if not 0.1 * 10.0**-MAX_DECADES <= size <= 10 * 10.0**MAX_DECADES:
                raise out_of_range()
    return expression


def _bits(expression: sympy.Expr) -> int:
    numbers = expression.atoms(sympy.Rational)
    return max((max(abs(number.p), number.q).bit_length() for number in numbers), default=0)


def add(terms: list[sympy.Expr]) -> sympy.Expr:
    """Return the sum."""
    return checked(sympy.Add(*terms))


def multiply(factors: list[sympy.Expr]) -> sympy.Expr:
    """Return the product."""
    if sum(_bits(factor.as_coeff_Mul()[0]) for factor in factors) > 4 * MAX_BITS:
        raise out_of_range()
    return checked(sympy.Mul(*factors))


def power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """Return base^exponent."""
    for factor in sympy.Mul.make_args(base):
        root, inner = _base_and_exponent(factor)
        total = inner * exponent
        # exp(c·log a) is a power too, and SymPy finds it wherever it is in the exponent.
        for term in total.atoms(sympy.Mul):
            multiplier, rest = term.as_coeff_Mul()
            if isinstance(rest, sympy.log) or (rest.is_number and rest.has(sympy.log)):
                _check_exponent(rest, multiplier)
        if root is sympy.E and total.is_number and abs(complex(total).real) > MAX_EXPONENT:
            raise out_of_range()
        if root is not sympy.E:
            _check_exponent(root, total.as_independent(*total.free_symbols, as_Add=True)[0])
    return checked(_raised(base, exponent))


def _base_and_exponent(factor: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr]:
    return (factor, sympy.S.One) if factor.is_Rational else factor.as_base_exp()


def _check_exponent(base: sympy.Expr, exponent: sympy.Expr) -> None:
    size = abs(complex(exponent))
    if size > MAX_EXPONENT:
        raise InputError(f"an exponent in a formula may be at most {MAX_EXPONENT:,} in size")
    if base.is_number and size * _bits(base) > 4 * MAX_BITS:
        raise out_of_range()


def _raised(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    """SymPy writes 12^(p/q) as the q-th root of an integer with about q digits.

    So unless q is short, c^p becomes exp(p·log c), with log c in a form that SymPy leaves alone.
    """

    def log(c: sympy.Expr) -> sympy.Expr:
        return sympy.asinh((c - 1 / c) / 2)

    def is_long(c: sympy.Expr, p: sympy.Expr) -> bool:
        if not (c.is_real and c.is_algebraic and p.is_Rational) or abs(c) in (0, 1) or p.q <= 2:
            return False
        return bool(_SHORT_ROOTS % p.q) or p.q * _bits(c) > MAX_BITS // 4

    if base is sympy.E:
        terms = (term.as_coeff_Mul() for term in exponent.atoms(sympy.Mul))
        logs = (f for p, f in terms if isinstance(f, sympy.log) and is_long(f.args[0], p))
        return sympy.exp(exponent.xreplace({f: log(f.args[0]) for f in logs}))
    rest, apart = [], sympy.S.One
    for factor in sympy.Mul.make_args(base):
        c, p = _base_and_exponent(factor)
        if is_long(c, p * exponent):
            apart *= sympy.exp(p * exponent * log(abs(c)))
            factor = sympy.sign(c) ** p
        rest.append(factor)
    return apart * sympy.Mul(*rest) ** exponent


def call(name: str, arguments: list[sympy.Expr]) -> sympy.Expr:
    """Return the function of this name in `FUNCTIONS`, applied to the arguments."""
    compares = name in ("min", "max")
    wanted = 2 if compares or name in _BESSEL else 1
    if len(arguments) != wanted and not (compares and len(arguments) > 2):
        raise InputError(f"{name} takes {wanted} argument{'s' * (wanted > 1)}")
    if len(arguments) > MAX_COMPARED:
        raise InputError(f"{name} takes at most {MAX_COMPARED} arguments")
    first = arguments[0]
    if name in ("exp", "sqrt"):
        return power(sympy.E, first) if name == "exp" else power(first, sympy.S.Half)
    if name in _BESSEL and not (first.is_Rational and abs(first) <= MAX_BESSEL_ORDER):
        raise InputError(
            f"{name}(order, argument) needs a rational order of size at most {MAX_BESSEL_ORDER}"
        )
    if name == "gamma" and not (first.is_number and abs(complex(first)) <= 170):
        raise InputError("gamma takes only a constant, of size at most 170")
    if (compares or name == "sign") and any(map(_has_complex_part, arguments)):
        raise InputError(f"{name} needs real arguments")
    if _split_terms(arguments[-1]) > MAX_SPLIT_TERMS and (name in _HYPERBOLIC or first.is_number):
        raise InputError(f"the argument of {name} may be complex, and is too involved for that")
    result = checked(FUNCTIONS[name](*arguments))
    if name == "abs" and result.has(sympy.Abs) and _has_complex_part(result):
        raise InputError("abs needs a real argument")
    return result


def _has_complex_part(expression: sympy.Expr) -> bool:
    return any(
        (part.is_number and bool(complex(part.evalf(5)).imag))
        or (part.is_Pow and part.base.is_negative and not part.exp.is_integer)
        for part in sympy.postorder_traversal(expression)
    )


def _split_terms(expression: sympy.Expr) -> int:
    """Estimate how many terms SymPy makes when it takes real and imaginary parts.

    It does so for every complex constant, and for the argument of a hyperbolic function.
    """
    sizes = [_split_terms(part) for part in expression.args]
    if not sizes or (max(sizes) == 1 and expression.is_real):
        return 2 if expression is sympy.I else 1
    if expression.is_Add or expression.is_Mul:
        return sum(sizes) if expression.is_Add else math.prod(sizes)
    if expression.is_Pow and expression.exp.is_Rational:
        n = math.ceil(abs(expression.exp))
        return math.comb(min(sizes[0], MAX_SPLIT_TERMS) + n - 1, n) + (
            not expression.exp.is_Integer
        )
    return 4 * max(sizes)
