"""`kernel_constants` against published values, dense sampling, and (IC) computed plainly."""

import functools
import json
import math
import pickle

import matplotlib.pyplot as plt
import numpy as np
import pytest
import sympy as sp

import certify as ct

X, TAU = sp.symbols("x tau")
FEJER_WEIGHTS = functools.reduce(np.convolve, [np.ones(11, int)] * 4)
# Each kernel, and the same function written independently.
KERNELS = {
    "gaussian": (ct.GaussianKernel(0.07), sp.exp(-(X**2) / (2 * sp.Rational(7, 100) ** 2))),
    "cauchy": (ct.CauchyKernel(1), 1 / (1 + X**2)),
    "fejer": (
        ct.SquaredFejerKernel(20),
        sum(int(w) * sp.cos(2 * sp.pi * (k - 20) * X) for k, w in enumerate(FEJER_WEIGHTS)) / 11**4,
    ),
}


@functools.cache
def constants(name):
    return ct.kernel_constants(KERNELS[name][0])


@functools.cache
def normalized(name):
    kappa = KERNELS[name][1]
    k = sp.sqrt(-kappa.diff(X, 2).subs(X, 0))
    return float(k), [kappa.diff(X, j) / k**j for j in range(5)]


@pytest.fixture(scope="module")
def lemma_5():
    return ct.kernel_constants(ct.GaussianKernel(1), radius=0.3, separation=4)


def test_lemma_5(lemma_5):
    assert lemma_5.holds is True
    assert lemma_5.far_k0.lower <= 1.09 * math.exp(-0.09) <= lemma_5.far_k0.upper
    assert lemma_5.far_k2.upper == pytest.approx(0.885347987452, abs=1e-11)
    for bound in lemma_5.far_k0, lemma_5.far_k2, lemma_5.near_k0, lemma_5.near_k2:
        assert bound.width < 1e-9
    assert lemma_5.far_k0.decide(0.9962)
    assert lemma_5.far_k2.decide(0.8854)
    assert lemma_5.far_k0.decide(0.9961).where == {"x": 0.3, "tau": 1}
    assert lemma_5.near_k0.decide(0.1)
    assert lemma_5.near_k2.decide(0.1)
    assert lemma_5.near_k2.decide(0.381).holds is False
    assert lemma_5.shift.upper == pytest.approx(0.8 * 0.1)


def test_delta_min_is_the_sum_over_equally_spaced_points(lemma_5):
    x = 2.0 * np.arange(1, 20)
    exact = 2 * np.sum(abs(x**4 - 6 * x**2 + 3) * np.exp(-(x**2) / 2))
    assert lemma_5.delta_min.lower - 1e-15 <= exact <= lemma_5.delta_min.upper < exact + 1e-9
    assert lemma_5.separated is None
    assert lemma_5.theorem.separation > 4


def test_a_constant_gamma_is_refuted_and_the_suggestion_works():
    found = ct.kernel_constants(ct.GaussianKernel(1), radius=0.3, gamma=0.1)
    assert (found.holds, found.theorem) == (False, None)
    assert set(found.failed) == {"near_k0", "far_k0"}
    assert found.far_k0.lower == pytest.approx(1.001120220346, abs=1e-9)
    assert ct.kernel_constants(ct.GaussianKernel(1), **vars(found.suggestion)).holds


@pytest.mark.parametrize(("high", "holds"), [(0.9208265, True), (0.9208266, False)])
def test_where_the_papers_figure_stops_holding_for_a_constant_gamma(high, holds):
    found = ct.kernel_constants(ct.GaussianKernel(1), radius=0.3, gamma=0.1, tau=(0.8, high))
    assert found.far_k0.decide(0.9962).holds is holds


def test_cauchy_reference_values():
    found = ct.kernel_constants(ct.CauchyKernel(1), radius=0.3)
    assert found.far_k0.upper == pytest.approx(0.97701, abs=1e-5)
    assert found.far_k0.where["tau"] ** 2 == pytest.approx(0.8)
    assert found.far_k2.upper == pytest.approx(0.516995449106, abs=1e-9)
    assert found.failed == ("near_k2",)


@pytest.mark.parametrize("sigma", [1e-9, 1e9])
def test_units_do_not_matter(lemma_5, sigma):
    found = ct.kernel_constants(ct.GaussianKernel(sigma), radius=0.3 * sigma)
    assert (found.delta, found.mu) == pytest.approx((lemma_5.delta, lemma_5.mu), abs=1e-9)
    for name in "separation", "shift", "step":
        assert getattr(found.theorem, name) / sigma == pytest.approx(getattr(lemma_5.theorem, name))


@pytest.mark.parametrize("name", KERNELS)
def test_enclosures_agree_with_dense_samples_of_equation_25(name):
    found, (k, (k0, k1, k2, *_)) = constants(name), normalized(name)
    assert found.holds is True
    functions = [k0**2 + TAU**2 * k1**2, k1 * (k0 + TAU**2 * k2), k1**2 / TAU**2 + k2**2]
    tau = np.array([0.8, 0.85, math.sqrt(0.8), 0.95, 0.99, 1])[:, None]
    gamma = np.minimum(0.1, (1 - tau**2) / 2)
    x = np.linspace(found.radius, KERNELS[name][0].period or 20 / k, 2000)
    x = x[x <= (KERNELS[name][0].period or math.inf) / 2]
    values = sp.lambdify((X, TAU), functions, cse=True)
    K0, K1, K2 = values(x, tau)
    far = (K0 + 2 * gamma * abs(K1)).max(), K2.max()
    assert far == pytest.approx((found.far_k0.upper, found.far_k2.upper), abs=1e-9)

    step = found.radius / 500
    x = step * np.arange(-1, 502)
    K0, K1, K2 = (np.diff(f, 2) for f in values(x, tau[:-1]))
    near = ((K0 + 2 * gamma[:-1] * abs(K1)) / K0[:, :1]).min(), (K2 / K2[:, :1]).min()
    assert near == pytest.approx((found.near_k0.lower, found.near_k2.lower), abs=1e-5)


def certificate(name, tau, support, shifts, amplitudes):
    """Return f0 of equation 23, from a plain linear solve."""
    k, _ = normalized(name)
    values = evaluator(name)
    b = amplitudes * shifts * k / tau
    signs = np.concatenate([amplitudes, b]) / np.tile(np.hypot(abs(amplitudes), abs(b)), 2)

    def gram(x):
        k0, k1, k2 = values(x[:, None] - support)
        return np.block([[k0, -tau * k1], [tau * k1, -(tau**2) * k2]])

    weights = np.linalg.solve(gram(support), signs)
    return lambda x: (abs(gram(x) @ weights) ** 2).reshape(2, -1).sum(0)


@functools.cache
def evaluator(name):
    return sp.lambdify(X, normalized(name)[1][:3], cse=True)


@pytest.mark.parametrize("name", KERNELS)
def test_random_spikes_inside_the_theorems_bounds_satisfy_ic(name):
    theorem, period = constants(name).theorem, KERNELS[name][0].period
    rng = np.random.default_rng(0)
    for trial in range(40):
        h = theorem.step * rng.choice([0.2, 0.7, 1, 1, 3])
        h = period / math.floor(period / h) if period else h
        gap = math.ceil(theorem.separation / h)
        count = rng.integers(2, min(6, round(period / h) // gap if period else 6) + 1)
        cells = np.arange(count) * gap
        margin = round(period / h) - cells[-1] - 1 if period else gap
        others = np.setdiff1d(np.arange(0 if period else -gap, cells[-1] + margin + 1), cells)
        shifts = min(theorem.shift, theorem.shift_per_step * h) * rng.choice([-1, 1], count)
        phases = np.exp(2j * np.pi * rng.random(count)) if trial % 2 else rng.choice([-1, 1], count)
        f0 = certificate(
            name, theorem.tau, cells * h, shifts, phases * 10 ** rng.normal(size=count)
        )
        assert f0(others * h).max() < 1

        # The constants on the way there hold too.
        x = cells[1] * h + np.linspace(-theorem.radius, theorem.radius, 101)
        assert np.diff(f0(x), 2).max() / (x[1] - x[0]) ** 2 <= -theorem.curvature
        assert abs(np.gradient(f0(x), x)[50]) <= theorem.slope * (1 + 1e-3)
        far = abs(others[:, None] - cells).min(1) * h > theorem.radius
        far &= (period or math.inf) - others * h > theorem.radius
        assert f0(others[far] * h).max() <= 1 - theorem.margin


def test_ic_fails_not_far_outside_the_theorems_shift():
    theorem = constants("gaussian").theorem
    shift = np.array([1.25 * theorem.shift])
    f0 = certificate("gaussian", theorem.tau, np.zeros(1), shift, np.ones(1))
    assert f0(np.array([-theorem.step, theorem.step])).max() > 1


@pytest.mark.parametrize("tau", [0.5, (0.9, 1.1)])
def test_tau_outside_equation_26_is_named(tau):
    found = ct.kernel_constants(ct.GaussianKernel(1), tau=tau)
    assert found.holds is False
    assert "tau" in found.failed
    assert 1 / math.sqrt(3) < found.suggestion.tau[0] < 1


@pytest.mark.parametrize(("gamma", "holds"), [(None, True), (0.01, False)])
def test_tau_one_alone_allows_no_shift_and_gives_no_theorem(gamma, holds):
    found = ct.kernel_constants(ct.GaussianKernel(1), tau=1, gamma=gamma, radius=0.3)
    assert (found.holds, found.theorem) == (holds, None)


def test_a_side_lobe_beyond_the_sampled_plan_is_found():
    kernel = ct.Kernel("exp(-x^2/2) + (exp(-(x - 500)^2/2) + exp(-(x + 500)^2/2))/2")
    found = ct.kernel_constants(kernel, tau=0.9, radius=5)
    assert found.far_k2.upper == pytest.approx(0.25, abs=1e-9)
    assert found.far_k2.where["x"] == pytest.approx(500)


def test_fourier_ends_at_half_a_period_and_sinc_has_no_finite_sum():
    found = ct.kernel_constants(ct.Fourier(10), tau=0.9, separation=3)
    assert found.holds
    assert found.far_k0.box["x"][1] == pytest.approx(0.5)
    assert found.delta_min.upper == 0
    found = ct.kernel_constants(ct.SincKernel(1), tau=0.9, separation=4)
    assert (found.holds, found.theorem, found.delta_min.upper) == (True, None, math.inf)


def test_the_result_pickles_prints_and_plots(lemma_5):
    copy = pickle.loads(pickle.dumps(lemma_5))
    assert json.loads(json.dumps(copy.to_dict()))["far_k0"]["upper"] == lemma_5.far_k0.upper
    assert "0.996184991946" in repr(copy)
    ax = copy.plot()
    assert np.interp(0.3, *ax.lines[0].get_data()) == pytest.approx(0.996185, abs=1e-5)
    plt.close(ax.figure)


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": "exp(-x^2)"},
        {"kernel": ct.Laplace([1, 2])},
        {"kernel": ct.Fourier(5), "radius": 0.6},
        {"tau": 0},
        {"tau": (1, 0.8)},
        {"tau": (0.7, 0.8, 0.9)},
        {"tau": math.nan},
        {"radius": -1},
        {"radius": 1e-300},
        {"gamma": -0.1},
        {"gamma": "x"},
        {"gamma": "sqrt(tau - 0.9)"},
        {"separation": 0},
    ],
)
def test_bad_input(options):
    with pytest.raises(ct.InputError):
        ct.kernel_constants(**{"kernel": ct.GaussianKernel(1), **options})
