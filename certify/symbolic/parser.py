"""Formulas, read against an allow-list. No text is ever executed.

Text and SymPy expressions alike are rebuilt node by node, under the limits of `guarded`.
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
from certify.symbolic import guarded
from certify.symbolic.guarded import FUNCTIONS

MAX_LENGTH = 4000
MAX_NODES = 2000
MAX_DEPTH = 24

CONSTANTS = {"pi": sympy.pi, "π": sympy.pi, "e": sympy.E, "E": sympy.E, "I": sympy.I}
_SYNONYMS = {"ln": "log", "Abs": "abs", "Min": "min", "Max": "max"}
_SYNONYMS |= {"arcsin": "asin", "arccos": "acos", "arctan": "atan"}
_SYNONYMS |= {f"{kind}v": f"bessel{kind}" for kind in "jyik"}
_NAMES = {function: name for name, function in FUNCTIONS.items()}
_SIGNS = str.maketrans({"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/"})
_SUPERSCRIPTS = re.compile("⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+")
# What to write instead, for the ways in which formulas are often mistyped.
_ADVICE = {
    r"\|": "write abs(x) for |x|",
    r"√": "write sqrt(x) for √x",
    r"!": "write gamma(n + 1) for n!",
    r"\\": "write plain text such as exp(-x^2/2), not LaTeX",
    r"[][{}]": "use round brackets",
    r"=|\blambda \w+ ?:": "give only the right-hand side",
    r"\b(np|numpy)\.sinc\b": "write sinc(pi*x) for NumPy's sinc(x)",
    r"\b[^\W\d]\w*\.[^\W\d]": "write names with no prefix, as in exp(x) and pi",
}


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
            raise InputError(f"{inputs.shown(name)} cannot name a variable or a parameter")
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
    except (ArithmeticError, AttributeError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"the formula has no value: {str(error).strip()[:80]}") from None
    raise InputError(f"a formula must be text or a SymPy expression, not {type(formula).__name__}")


def exact(value: object, name: str) -> sympy.Expr:
    """Return a number, or a constant formula, exactly. A float is the decimal that it prints as."""
    if isinstance(value, str | sympy.Expr):
        return parse(value, ())
    if isinstance(value, Rational):
        return guarded.checked(sympy.Rational(int(value.numerator), int(value.denominator)))
    return _decimal(repr(inputs.real(value, name)))


class _Reader:
    def __init__(self, names: Mapping[str, sympy.Expr]) -> None:
        self.names, self.nodes, self.source = names, 0, b""

    def text(self, formula: str) -> sympy.Expr:
        if len(formula) > MAX_LENGTH:
            raise InputError(f"a formula may have at most {MAX_LENGTH:,} characters")
        text = _SUPERSCRIPTS.sub(lambda run: "^" + unicodedata.normalize("NFKC", run[0]), formula)
        text = " ".join(text.translate(_SIGNS).split())
        stray = re.search(r"[^\w .,()*/+-]", text)
        text = re.sub(r"\blambda\b", "lambda_", text)
        if stray:
            raise _unreadable(formula, f"it cannot contain {stray[0]!r}")
        try:
            with warnings.catch_warnings(action="ignore"):
                tree = ast.parse(text, mode="eval")
        except SyntaxError, RecursionError, MemoryError:
            advice = "write products with * and functions with brackets, as in 2*x*sin(x)"
            raise _unreadable(formula, f"{advice}, and match its brackets") from None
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
                return guarded.power(self.syntax(base, depth + 1), self.syntax(exponent, depth + 1))
            case ast.BinOp(op=ast.Add() | ast.Sub()):
                return guarded.add(self.chain(node, depth, ast.Add, ast.Sub, lambda term: -term))
            case ast.BinOp(op=ast.Mult() | ast.Div()):
                return guarded.multiply(self.chain(node, depth, ast.Mult, ast.Div, _reciprocal))
            case ast.Call(func=ast.Name(id=name), args=arguments, keywords=[]):
                return self.call(name, [self.syntax(argument, depth + 1) for argument in arguments])
        raise _unreadable(text, "it is not part of the formula language")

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
            return guarded.checked(node)
        if node.func in (sympy.re, sympy.im):  # what abs leaves of a symbol not declared real
            part = self.expression(node.args[0], depth + 1)
            if part.is_real:
                return part if node.func is sympy.re else sympy.S.Zero
        if not (node.is_Add or node.is_Mul or node.is_Pow or node.func in _NAMES):
            raise InputError(f"{type(node).__name__} is not part of the formula language")
        arguments = [self.expression(argument, depth + 1) for argument in node.args]
        if node.is_Add or node.is_Mul:
            return guarded.add(arguments) if node.is_Add else guarded.multiply(arguments)
        return (
            guarded.power(*arguments) if node.is_Pow else guarded.call(_NAMES[node.func], arguments)
        )

    def call(self, name: str, arguments: list[sympy.Expr]) -> sympy.Expr:
        name = _SYNONYMS.get(name, name)
        if name in FUNCTIONS:
            return guarded.call(name, arguments)
        if name in self.names:
            raise InputError(f"{name} is no function: write {name}*(…) for a product")
        raise InputError(f"{name[:40]} is not a known function: use {', '.join(sorted(FUNCTIONS))}")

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


def _unreadable(formula: str, otherwise: str) -> InputError:
    advice = (advice for pattern, advice in _ADVICE.items() if re.search(pattern, formula))
    return InputError(f"cannot read the formula {formula[:60]!r}: {next(advice, otherwise)}")


def _spelling(name: str) -> str:
    """Spell a name as Python's parser does."""
    return "lambda_" if name == "lambda" else unicodedata.normalize("NFKC", name)


def _decimal(text: str) -> sympy.Expr:
    try:
        number = Decimal(text)
    except ArithmeticError:
        raise InputError(f"cannot read the number {text[:40]}") from None
    if number and abs(number.adjusted()) > guarded.MAX_DECADES:
        raise guarded.out_of_range()
    return guarded.checked(sympy.Rational(*Fraction(number or 0).as_integer_ratio()))


def _reciprocal(value: sympy.Expr) -> sympy.Expr:
    return guarded.power(value, sympy.S.NegativeOne)
