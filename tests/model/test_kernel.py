import math
import pickle
import subprocess
import sys

import matplotlib.pyplot as plt
import mpmath
import numpy as np
import pytest
import sympy
from flint import arb
from hypothesis import given
from hypothesis import strategies as st

import certify as ct
from certify import arithmetic

R = sympy.Rational
AIRY = "(2*besselj(1, x/s)/(x/s))^2"
MATERN = "(1 + sqrt(5)*abs(x) + 5*x^2/3)*exp(-sqrt(5)*abs(x))"
ANY_MATERN = "2^(1 - nu)/gamma(nu)*abs(x)^nu*besselk(nu, abs(x))"
KERNELS = {
    "gaussian": lambda: ct.GaussianKernel(0.07),
    "cauchy": lambda: ct.CauchyKernel(1e-9),
    "sinc": lambda: ct.SincKernel(1e-9),
    "dirichlet": lambda: ct.DirichletKernel(3),
    "wide dirichlet": lambda: ct.DirichletKernel(1_000_000),
    "fejer": lambda: ct.FejerKernel(33),
    "squared fejer": lambda: ct.SquaredFejerKernel(128),
    "airy": lambda: ct.Kernel(AIRY, {"s": 1e-9}),
    "matern": lambda: ct.Kernel(MATERN),
    "bessel matern": lambda: ct.Kernel(ANY_MATERN, {"nu": 2.2}),
    "sech": lambda: ct.Kernel("7/cosh(x)"),
    "hann": lambda: ct.Kernel("cos(pi*x)/(1 - 4*x^2)"),
    "ball": lambda: ct.Kernel("3*(sin(x) - x*cos(x))/x^3"),
    "fractional bessel": lambda: ct.Kernel("besselj(1.5, abs(3*x))/abs(x)^1.5"),
    "wendland": lambda: ct.Kernel("max(0, 1 - abs(x))^6*(35*x^2 + 18*abs(x) + 3)"),
    "unstated period": lambda: ct.Kernel("sin(7*pi*x)/sin(pi*x)"),
    "period 2π": lambda: ct.Kernel("sin(101*x/2)/sin(x/2)", period=2 * math.pi),
}


@pytest.fixture(params=KERNELS, scope="module")
def kernel(request):
    return KERNELS[request.param]()


def truth(kernel, x, order):
    """mpmath's differences of the formula, a hair away from any singularity, as balls."""
    kappa = sympy.lambdify(kernel.x, kernel.kappa, "mpmath")
    with mpmath.workprec(1300):
        width = mpmath.mpf(1 / kernel.curvature)
        point, step = mpmath.mpf(x) + width / 2**140, width / 2**150
        values = [kappa(point + k * step) for k in range(order + 1)]
        return [arb(str(mpmath.difference(values, j) / step**j)) for j in range(order + 1)]


def sizes(kernel, order):
    return kernel.derivative(0) * kernel.curvature ** np.arange(order + 1)


def test_floats_are_accurate_everywhere(kernel):
    widths = [0, 1e-13, -1e-7, 1e-3, 0.124, 0.126, -0.9, 2.3, 5.99, 6.01, -7.7, 13.1, 1e4]
    near_singular = [0.5, 0.5 + 1e-12, 1, -1 - 1e-15, 3 + 1e-7, 2 * math.pi, 20 * math.pi + 0.01]
    x = np.append(np.divide(widths, kernel.curvature), near_singular)
    exact = np.array([truth(kernel, point, 4) for point in x], float)
    assert (abs(kernel.derivatives(x, 4).T - exact) <= 4e-15 * sizes(kernel, 4)).all()
    assert np.isfinite(kernel.derivatives(np.array([1e3, -1e30, 1e300]), 2)).all()


@pytest.mark.parametrize("radius", [1e-25, 1e-3])
def test_balls_enclose_and_stay_narrow(kernel, radius):
    size, radius = sizes(kernel, 2), radius / kernel.curvature
    for centre in (0.0, radius / 2, -2 * radius, 0.5, -1.0, 2.7 / kernel.curvature):
        with arithmetic.precision(192):
            jet = kernel.derivatives(np.array(arb(centre, radius)), 2)
            for side in (-0.9, 0.9):
                with mpmath.workprec(400):
                    point = mpmath.mpf(centre) + side * radius
                for ball, value, scale in zip(jet, truth(kernel, point, 2), size, strict=True):
                    assert ball.overlaps(value + arb(0, 1e-32 * scale))
                    assert ball.rad() < 1e7 * radius * kernel.curvature * scale


def test_derived_formulas_match_the_numbers(kernel):
    x, tau = 0.7 / kernel.curvature, 0.8
    for sign in (1, -1):
        at = {"x": sign * x, "tau": tau, "s_a": 0.6, "s_b": 0.8}
        at = {sympy.Symbol(name): R(value) for name, value in at.items()}
        K0, K1, K2, G = (float(getattr(kernel, f).subs(at).n(30)) for f in ("K0", "K1", "K2", "G"))
        assert pytest.approx(kernel.K(sign * x, tau), abs=1e-14) == [K0, K1, K2]
        k0, k1, k2 = kernel.derivatives(np.array(sign * x), 2) / sizes(kernel, 2)
        g, slope = 0.6 * k0 - k1, 0.6 * k1 - k2
        assert float(kernel.g.subs(at).n(30)) == pytest.approx(g, abs=1e-14)
        assert pytest.approx(g**2 + (tau * slope) ** 2, abs=1e-14) == G  # equation 28


def test_kernels_pickle_after_use(kernel):
    value = kernel.derivative(0.3 / kernel.curvature, 2)
    assert pickle.loads(pickle.dumps(kernel)).derivative(0.3 / kernel.curvature, 2) == value


def test_the_gaussian_has_the_closed_forms_of_lemma_5():
    kernel = ct.GaussianKernel(0.07)
    u, tau = kernel.x / R(7, 100), kernel.tau
    bell = sympy.exp(-(u**2))
    assert sympy.expand(kernel.K0 - (tau**2 * u**2 + 1) * bell) == 0
    assert sympy.expand(kernel.K1 + u * (tau**2 * u**2 + 1 - tau**2) * bell) == 0
    assert sympy.expand(kernel.K2 - ((u**2 - 1) ** 2 + u**2 / tau**2) * bell) == 0
    assert [kernel.normalized(j).subs("x", 0) for j in range(5)] == [1, 0, -1, 0, 3]
    assert kernel.tau_range == pytest.approx((3**-0.5, 1))
    assert kernel.formulas(latex=True)["K0"] in kernel._repr_latex_()


@given(st.integers(1, 12), st.integers(0, 2**32))
def test_dirichlet_is_the_gram_matrix_of_fourier_atoms(fc, seed):
    rng = np.random.default_rng(seed)
    x, other = rng.uniform(-2, 2, (3, 4, 1)), rng.uniform(0, 1, (5, 1))
    rate = -2j * np.pi * np.arange(-fc, fc + 1)
    left, right = (
        np.exp(rate * at)[..., None, :] * rate ** np.arange(n)[:, None]
        for at, n in ((x, 3), (other, 2))
    )
    gram = np.einsum("biak,jck->biajc", left.conj(), right).real / len(rate)
    kernel = ct.DirichletKernel(fc)
    assert kernel.inner(x, other, 2, 1) == pytest.approx(gram, abs=1e-13 * kernel.curvature**3)
    assert (kernel.self_inner(x, 2, 1)[0, 0] == kernel.inner(x, x, 2, 1)[0, 0, :, 0]).all()


@pytest.mark.parametrize("kind", [ct.FejerKernel, ct.SquaredFejerKernel])
def test_fc_is_the_highest_frequency(kind):
    spectrum = np.fft.rfft(kind(8).derivative(np.arange(64) / 64)).real
    assert list(np.flatnonzero(abs(spectrum) > 1e-12)) == list(range(9))


@pytest.mark.parametrize(("nu", "smoothness"), [(1.5, 2), (1.7, 3), (2, 3), (2.5, 4), (3, 5)])
def test_matern_kernels_have_only_their_derivatives(nu, smoothness):
    kernel = ct.Kernel(ANY_MATERN, {"nu": nu})
    assert kernel.smoothness == smoothness
    assert kernel.curvature**2 == pytest.approx(1 / (2 * nu - 2))
    assert float(kernel.normalized(2).subs("x", R(1, 10**30)).n(20)) == pytest.approx(-1)
    with pytest.raises(ct.InputError, match=f"it has {smoothness}"):
        kernel.inner(np.zeros((1, 1)), np.ones((1, 1)), smoothness, 1)


def test_the_usual_matern_form_with_a_fitted_order():
    r, nu = "(sqrt(2*nu)*abs(x)/0.3)", 2.623456789
    kernel = ct.Kernel(f"2^(1 - nu)/gamma(nu)*{r}^nu*besselk(nu, {r})", {"nu": nu})
    assert kernel.derivative(0) == pytest.approx(1, abs=1e-14)
    assert kernel.curvature**2 == pytest.approx(nu / (nu - 1) / 0.3**2)


@pytest.mark.parametrize(
    ("formula", "period", "reason"),
    [
        ("exp(-(x - 0.1)^2)", None, "not even"),
        ("exp(-x^2)*(1 + 1e-20*x^3)", None, "not even"),
        ("x^2*besselk(2, x)", None, "not even"),
        ("exp(-abs(x))", None, "no first derivative at x = 0"),
        ("exp(-abs(x)^1.5)", None, "no second derivative at x = 0"),
        ("max(0, 1 - x^2)^2", None, "no second derivative where"),
        ("1/x^2", None, "no finite"),
        ("3", None, "does not depend"),
        ("exp(I*x)", None, "must be real"),
        ("exp(-x^2) + 1e-200*I^1e-200", None, "must be real"),
        ("-exp(-x^2)", None, "κ.0. = -1"),
        ("exp(-x^4)", None, "not negative"),
        ("exp(-x^2 - x^4)", None, "κ⁗"),
        ("exp(-x^2 - x^4/100)", None, "eigenvalue"),
        ("exp(-x^2) + x^4/1000", None, "> κ.0."),
        ("exp(-x^2)", 20, "period"),
        ("exp(cos(x))", 6.2832, "period"),
        ("exp(cos(x))", -1, "positive"),
    ],
)
def test_a_formula_that_is_no_kernel_is_refused_with_the_reason(formula, period, reason):
    with pytest.raises(ct.InputError, match=reason):
        ct.Kernel(formula, period=period)


@pytest.mark.parametrize("kind", [ct.GaussianKernel, ct.SincKernel, ct.DirichletKernel])
@pytest.mark.parametrize("value", [0, -1, math.nan, 1e300, "1", [1, 2]])
def test_bad_scales_are_refused(kind, value):
    with pytest.raises(ct.InputError):
        kind(value)


def test_the_gaussian_needs_no_sympy():
    use = (
        "import sys, certify; certify.GaussianKernel(1).tau_range; sys.exit('sympy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", use], check=True)


def test_the_plot_shows_k0_k1_and_k2():
    ax = ct.GaussianKernel(1).plot(tau=1)
    x, K0 = ax.lines[0].get_data()
    assert pytest.approx((1 + x**2) * np.exp(-(x**2))) == K0
    assert len(ax.get_legend().texts) == 3
    plt.close(ax.figure)


def test_formulas_are_in_the_callers_own_symbol():
    x, s = sympy.Symbol("x", real=True), sympy.Symbol("s", positive=True)
    kernel = ct.Kernel(sympy.exp(-(x**2) / (2 * s**2)), {s: 2})
    assert kernel.x == x
    assert sympy.simplify(2 * kernel.kappa.diff(x) - kernel.normalized(1)) == 0
    assert kernel.K0.subs({x: 0, kernel.tau: 1}) == 1
