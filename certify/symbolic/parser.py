"""Formulas, read against an allow-list. No text is ever executed.

SymPy simplifies as it builds, and would happily expand 9^9^9^9. So text and SymPy expressions
alike are rebuilt node by node, and each step is sized up before it is taken.
"""

import ast
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from fractions import Fraction
from numbers import Rational
from typing import Any

import sympy

from certify import inputs
from certify.errors import InputError

MAX_LENGTH = 4000
MAX_NODES = 2000
MAX_DEPTH = 24
MAX_EXPONENT = 1000
MAX_BESSEL_ORDER = 50
MAX_COMPARED = 16  # by min or max: SymPy compares every pair
MAX_DECADES = 300  # every constant fits a float64
MAX_BITS = 4096  # of an exact numerator or denominator

_ONE_ARGUMENT = "exp log sqrt sin cos tan cot asin acos atan sinh cosh tanh coth sech asinh acosh"
_ONE_ARGUMENT += " atanh sinc erf erfc gamma sign"
_BESSEL = ("besselj", "bessely", "besseli", "besselk")
FUNCTIONS: dict[str, Any] = {
    **{name: getattr(sympy, name) for name in (*_ONE_ARGUMENT.split(), *_BESSEL)},
    **{"abs": sympy.Abs, "min": sympy.Min, "max": sympy.Max},
}
CONSTANTS = {"pi": sympy.pi, "π": sympy.pi, "e": sympy.E, "E": sympy.E, "I": sympy.I}
_SYNONYMS = {"ln": "log", "Abs": "abs", "Min": "min", "Max": "max"}
_SYNONYMS |= {"arcsin": "asin", "arccos": "acos", "arctan": "atan"}
_SYNONYMS |= dict(zip(("jv", "yv", "iv", "kv"), _BESSEL, strict=True))
_NAMES = {function: name for name, function in FUNCTIONS.items()}


def symbol(name: str) -> sympy.Symbol:
    """Return the real symbol that `parse` uses for a variable."""
    return sympy.Symbol(name, real=True)


def name_of(variable: Any) -> Any:
    """Return a symbol's name, and anything else as it is: symbols are matched by name."""
    return variable.name if isinstance(variable, sympy.Symbol) else variable


def parse(
    formula: object, variables: Iterable[str], parameters: Mapping[str, Any] | None = None
) -> sympy.Expr:
    """Return a formula as an exact SymPy expression in the real symbols `symbol(name)`.

    Args:
        formula: Text, or a SymPy expression whose symbols are matched by name. Decimals are exact
            rationals, and `^` is a power.
        variables: The names that stay free.
        parameters: Values for other names: numbers, or constant formulas such as "2*pi".

    Raises:
        InputError: If the formula is malformed, outside the language, or past a limit.
    """
    if not isinstance(parameters, Mapping | None):
        raise InputError(f"parameters must map names to numbers, not {type(parameters).__name__}")
    names = dict(CONSTANTS)
    given = [(name, None) for name in variables] + list((parameters or {}).items())
    free = len(given) - len(parameters or {})
    seen = set()
    for place, (name, value) in enumerate(given):
        name = name_of(name)
        if not isinstance(name, str) or not name.isidentifier():
            raise InputError(f"{name!r} cannot name a variable or a parameter")
        if (key := _spelling(name)) in seen:
            raise InputError(f"{name} names two variables or parameters")
        seen.add(key)
        names[key] = symbol(name) if place < free else exact(value, f"the parameter {name}")
    reader = _Reader(names)
    try:
        if isinstance(formula, str):
            return reader.text(formula)
        if isinstance(formula, sympy.Expr):
            return reader.expression(formula, 0)
    except InputError:
        raise
    except (ArithmeticError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"the formula has no value: {str(error).strip()[:80]}") from None
    raise InputError(f"a formula must be text or a SymPy expression, not {type(formula).__name__}")


def exact(value: object, name: str) -> sympy.Expr:
    """Return a number, or a constant formula, exactly. A float is the decimal that it prints as."""
    if isinstance(value, str | sympy.Expr):
        return parse(value, ())
    if isinstance(value, Rational):
        return _checked(sympy.Rational(int(value.numerator), int(value.denominator)))
    return _decimal(repr(inputs.real(value, name)))


class _Reader:
    def __init__(self, names: Mapping[str, sympy.Expr]) -> None:
        self.names, self.nodes, self.source = names, 0, b""

    def text(self, formula: str) -> sympy.Expr:
        if len(formula) > MAX_LENGTH:
            raise InputError(f"a formula may have at most {MAX_LENGTH:,} characters")
        text = " ".join(formula.replace("^", "**").replace("−", "-").split())
        if stray := re.search(r"[^\w .,()*/+-]", text):
            raise InputError(f"a formula cannot contain {stray.group()!r}")
        text = re.sub(r"\blambda\b", "lambda_", text)
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text, mode="eval")
        except (SyntaxError, RecursionError, MemoryError):
            raise InputError(
                f"cannot read the formula {formula[:60]!r}: check its brackets, write products "
                f"with *, and nest at most {MAX_DEPTH} deep"
            ) from None
        self.source = text.encode()
        return self.syntax(tree.body, 0)

    def syntax(self, node: ast.expr, depth: int) -> sympy.Expr:
        self.count(depth)
        text = self.source[node.col_offset : node.end_col_offset].decode()
        match node:
            case ast.Constant(value=int() | float()) if text[0] in "0123456789.":
                return _decimal(text)
            case ast.Constant(value=complex()):
                return _decimal(text[:-1]) * sympy.I
            case ast.Name(id=name):
                return self.lookup(name)
            case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign, operand=operand):
                return self.syntax(operand, depth + 1) * (-1 if isinstance(sign, ast.USub) else 1)
            case ast.BinOp(op=ast.Pow(), left=base, right=exponent):
                return _power(self.syntax(base, depth + 1), self.syntax(exponent, depth + 1))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return _sum(self.chain(node, depth, ast.Add, ast.Sub, lambda term: -term))
            case ast.BinOp(op=ast.Mult() | ast.Div()):
                return _product(self.chain(node, depth, ast.Mult, ast.Div, _reciprocal))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return _call(name, [self.syntax(argument, depth + 1) for argument in arguments])
        raise InputError(f"{text[:60]!r} is not part of the formula language")

    def chain(
        self, node: ast.expr, depth: int, direct: type, inverse: type, invert: Callable[[Any], Any]
    ) -> list[sympy.Expr]:
        """Return the operands of a + b − c or a * b / c, which count as one level of nesting."""
        operands = []
        while isinstance(node, ast.BinOp) and isinstance(node.op, direct | inverse):
            operand = self.syntax(node.right, depth + 1)
            operands.append(invert(operand) if isinstance(node.op, inverse) else operand)
            node = node.left
        return [*operands, self.syntax(node, depth + 1)]

    def expression(self, node: sympy.Basic, depth: int) -> sympy.Expr:
        self.count(depth)
        if node.is_Symbol:
            return self.lookup(node.name)
        if node.is_Float:
            return exact(float(node), "a number in the formula")
        if node.is_Rational or node in CONSTANTS.values():
            return _checked(node)
        if node.func in (sympy.re, sympy.im):  # what abs leaves of a symbol not declared real
            part = self.expression(node.args[0], depth + 1)
            if part.is_real:
                return part if node.func is sympy.re else sympy.S.Zero
        if not (node.is_Add or node.is_Mul or node.is_Pow or node.func in _NAMES):
            raise InputError(f"{type(node).__name__} is not part of the formula language")
        arguments = [self.expression(argument, depth + 1) for argument in node.args]
        if node.is_Add or node.is_Mul:
            return _sum(arguments) if node.is_Add else _product(arguments)
        return _power(*arguments) if node.is_Pow else _call(_NAMES[node.func], arguments)

    def lookup(self, name: str) -> sympy.Expr:
        if _spelling(name) not in self.names:
            known = [key for key, value in self.names.items() if value is not CONSTANTS.get(key)]
            hint = f" (known: {', '.join(known)})" if known else ""
            raise InputError(f"the formula uses {name[:40]}, which has no value{hint}")
        return self.names[_spelling(name)]

    def count(self, depth: int) -> None:
        self.nodes += 1
        if depth > MAX_DEPTH or self.nodes > MAX_NODES:
            raise InputError(f"a formula may nest {MAX_DEPTH} deep and have {MAX_NODES:,} parts")


def _spelling(name: str) -> str:
    """Spell a name as Python's parser does."""
    return "lambda_" if name == "lambda" else unicodedata.normalize("NFKC", name)


def _decimal(text: str) -> sympy.Expr:
    try:
        number = Decimal(text)
    except ArithmeticError:
        raise InputError(f"cannot read the number {text[:40]}") from None
    if number and abs(number.adjusted()) > MAX_DECADES:
        raise _out_of_range()
    return _checked(sympy.Rational(*Fraction(number or 0).as_integer_ratio()))


def _out_of_range() -> InputError:
    return InputError(
        f"a constant in the formula is too large, too small or too long: the limits are "
        f"1e±{MAX_DECADES} and {MAX_BITS:,} bits"
    )


def _bits(expression: sympy.Expr) -> int:
    numbers = expression.atoms(sympy.Rational)
    return max((max(abs(number.p), number.q).bit_length() for number in numbers), default=0)


def _checked(expression: sympy.Expr) -> sympy.Expr:
    if expression.has(sympy.nan, sympy.zoo, sympy.oo, -sympy.oo, sympy.AccumBounds):
        raise InputError("the formula divides by zero or is infinite")
    if _bits(expression) > MAX_BITS:
        raise _out_of_range()
    for constant in (expression, *expression.args):
        if constant.is_number and constant != 0:
            size = abs(complex(constant) if constant.is_Rational else complex(constant.evalf(5)))
            if not 0.1 * 10.0**-MAX_DECADES <= size <= 10 * 10.0**MAX_DECADES:
                raise _out_of_range()
    return expression


def _sum(terms: list[sympy.Expr]) -> sympy.Expr:
    return _checked(sympy.Add(*terms))


def _product(factors: list[sympy.Expr]) -> sympy.Expr:
    if sum(_bits(factor.as_coeff_Mul()[0]) for factor in factors) > 4 * MAX_BITS:
        raise _out_of_range()
    return _checked(sympy.Mul(*factors))


def _reciprocal(value: sympy.Expr) -> sympy.Expr:
    return _power(value, sympy.S.NegativeOne)


def _power(base: sympy.Expr, exponent: sympy.Expr) -> sympy.Expr:
    for factor in sympy.Mul.make_args(base):
        root, inner = factor.as_base_exp() if not factor.is_Rational else (factor, sympy.S.One)
        total = inner * exponent
        # exp(c·log a) is a power too, and SymPy finds it wherever it is in the exponent.
        for term in total.atoms(sympy.Mul):
            multiplier, rest = term.as_coeff_Mul()
            if isinstance(rest, sympy.log) or (rest.is_number and rest.has(sympy.log)):
                _check_exponent(rest, multiplier)
        if root is sympy.E and total.is_number and abs(complex(total).real) > MAX_EXPONENT:
            raise _out_of_range()
        if root is not sympy.E:
            _check_exponent(root, total.as_independent(*total.free_symbols, as_Add=True)[0])
    return _checked(sympy.Pow(base, exponent))


def _check_exponent(base: sympy.Expr, exponent: sympy.Expr) -> None:
    size = abs(complex(exponent))
    if size > MAX_EXPONENT:
        raise InputError(f"an exponent in a formula may be at most {MAX_EXPONENT:,} in size")
    if base.is_number and size * _bits(base) > 4 * MAX_BITS:
        raise _out_of_range()


def _call(name: str, arguments: list[sympy.Expr]) -> sympy.Expr:
    name = _SYNONYMS.get(name, name)
    if name not in FUNCTIONS:
        raise InputError(f"{name[:40]} is not a known function: use {', '.join(sorted(FUNCTIONS))}")
    wanted = 2 if name in (*_BESSEL, "min", "max") else 1
    if len(arguments) != wanted and not (name in ("min", "max") and len(arguments) > 2):
        raise InputError(f"{name} takes {wanted} argument{'s' * (wanted > 1)}")
    first = arguments[0]
    if name in ("exp", "sqrt"):
        return _power(sympy.E, first) if name == "exp" else _power(first, sympy.S.Half)
    if name in _BESSEL and not (first.is_Rational and abs(first) <= MAX_BESSEL_ORDER):
        raise InputError(
            f"{name}(order, argument) needs a rational order of size at most {MAX_BESSEL_ORDER}"
        )
    if name == "gamma" and not (first.is_number and abs(complex(first)) <= 170):
        raise InputError("gamma takes only a constant, of size at most 170")
    if name in ("min", "max"):
        parts = (part for argument in arguments for part in sympy.preorder_traversal(argument))
        if any(part.is_number and not part.is_comparable for part in parts):
            raise InputError(f"{name} needs real arguments")
        if len(arguments) > MAX_COMPARED:
            raise InputError(f"{name} takes at most {MAX_COMPARED} arguments")
    return _checked(FUNCTIONS[name](*arguments))
