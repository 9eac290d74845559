"""Equal forms of an expression that have fewer removable singularities."""

from collections.abc import Collection
from functools import cache

import sympy

from certify.symbolic.guarded import power

PIECEWISE = sympy.Abs, sympy.sign, sympy.Min, sympy.Max


class Jinc(sympy.Function):
    """Jinc(ν, q) = Γ(ν + 1)(2/√q)^ν J_ν(√q) for q ≥ 0. It is entire, and Jinc(½, u²) = sinc u."""

    @classmethod
    def eval(cls, nu: sympy.Expr, q: sympy.Expr) -> sympy.Expr | None:
        if q.is_zero:
            return sympy.S.One
        return cls.as_bessel(nu, q) if q.is_number else None

    @staticmethod
    def as_bessel(nu: sympy.Expr, q: sympy.Expr) -> sympy.Expr:
        z = sympy.sqrt(q)
        return sympy.gamma(nu + 1) * power(z / 2, -nu) * sympy.besselj(nu, z)

    def fdiff(self, argindex: int = 2) -> sympy.Expr:
        nu, q = self.args
        return -Jinc(nu + 1, q) / (4 * (nu + 1))


class Matern(sympy.Function):
    """Matern(ν, z) = z^ν K_ν(z) for z ≥ 0, which is finite at 0."""

    @classmethod
    def eval(cls, nu: sympy.Expr, z: sympy.Expr) -> sympy.Expr | None:
        if nu < 0:
            return power(z, 2 * nu) * Matern(-nu, z)
        if z.is_zero:
            return 2 ** (nu - 1) * sympy.gamma(nu) if nu > 0 else None
        return cls.as_bessel(nu, z) if z.is_number else None

    @staticmethod
    def as_bessel(nu: sympy.Expr, z: sympy.Expr) -> sympy.Expr:
        return power(z, nu) * sympy.besselk(nu, z)

    def fdiff(self, argindex: int = 2) -> sympy.Expr:
        nu, z = self.args
        return -z * Matern(nu - 1, z)


def regularized(expression: sympy.Expr, variables: Collection[sympy.Symbol]) -> sympy.Expr:
    """Return `expression` with sin(u)/u, J_ν(u)/u^ν and u^ν·K_ν(u) as functions regular at 0."""

    def quotient(product: sympy.Expr) -> sympy.Expr:
        powers = [factor.as_base_exp() for factor in product.args]
        divisors = [base for base, n in powers if n.is_negative and base.has(*variables)]
        roots = [root for base in divisors for root in (base, sympy.sqrt(base))]
        return sympy.Mul(*(_divisible(base, n, roots, variables) ** n for base, n in powers))

    return with_matern(expression).replace(lambda node: node.is_Mul, quotient)


def _divisible(
    f: sympy.Expr, n: sympy.Expr, roots: list[sympy.Expr], variables: Collection[sympy.Symbol]
) -> sympy.Expr:
    """Return f = sin(u) or J_ν(u) with its zero at u = 0 written as a power of one of `roots`."""
    if not (isinstance(f, sympy.sin | sympy.besselj) and n.is_Integer and n > 0):
        return f
    u = f.args[-1]
    if not u.is_real or (isinstance(f, sympy.besselj) and f.order <= 0):
        return f
    for root in roots:
        ratio = sympy.factor_terms(u) / sympy.factor_terms(root)
        if ratio.has(*variables):
            continue
        if isinstance(f, sympy.sin):
            return ratio * root * Jinc(sympy.S.Half, u**2)
        if f.order.is_Integer or (ratio.is_positive and root.is_nonnegative):
            scale = power(ratio / 2, f.order) / sympy.gamma(f.order + 1)
            return scale * root**f.order * Jinc(f.order, u**2)
    return f


def with_matern(expression: sympy.Expr) -> sympy.Expr:
    """Return `expression` with the pole of each K_ν(z), z ≥ 0, as a power that can cancel."""

    def split(order: sympy.Expr, z: sympy.Expr) -> sympy.Expr:
        nu = abs(order)
        if z.is_number or not z.is_nonnegative or nu == 0:
            return sympy.besselk(order, z)
        if nu.q != 2:
            return Matern(nu, z) * power(z, -nu)
        n, factorial = int(nu), sympy.factorial
        terms = (
            factorial(n + k) / (factorial(k) * factorial(n - k) * 2**k) * z ** (n - k)
            for k in range(n + 1)
        )
        return sympy.sqrt(sympy.pi / 2) * sympy.Add(*terms) * sympy.exp(-z) / z**nu

    return expression.replace(sympy.besselk, split)


def with_jinc(expression: sympy.Expr) -> sympy.Expr:
    """Return `expression` with no sinc, and with each J_ν(z) of a fractional order as z^ν·Jinc."""

    @cache
    def split(nu: sympy.Expr, z: sympy.Expr) -> sympy.Expr:
        if z.is_number or not z.is_nonnegative or nu.is_Integer:
            return sympy.besselj(nu, z)
        if nu > 0:
            return power(z / 2, nu) / sympy.gamma(nu + 1) * Jinc(nu, z**2)
        return 2 * (nu + 1) / z * split(nu + 1, z) - split(nu + 2, z)

    return expression.replace(sympy.sinc, lambda u: sympy.sin(u) / u).replace(sympy.besselj, split)


def with_bessel(expression: sympy.Expr) -> sympy.Expr:
    """Return `expression` with Jinc and Matern written as Bessel functions again."""
    return expression.replace(Matern, Matern.as_bessel).replace(Jinc, Jinc.as_bessel)


def right_branch(kappa: sympy.Expr) -> tuple[sympy.Expr, sympy.Symbol]:
    """Return κ for x > 0, where |x| is x, and the positive symbol that it is written in."""
    x = sympy.Symbol("x", positive=True)
    branch = kappa.xreplace(dict.fromkeys(kappa.free_symbols, x))
    return with_matern(with_jinc(branch)), x
