import numpy as np
import pytest

import certify as ct
from tests.reference_cases import check_case

GRID = ct.Grid(-10, 16, 27)


def test_one_spike_has_the_papers_closed_form():
    tau, t, x = 0.8, 0.25, np.linspace(-3, 3, 13)
    report = ct.check(ct.GaussianKernel(1), ct.Spikes([t]), GRID, tau=tau)
    s_a, s_b = np.array([1, t / tau]) / np.hypot(1, t / tau)
    k0, k1 = tau**2 * x**2 + 1, -x * (tau**2 * x**2 + 1 - tau**2)
    k2 = (tau**2 * (x**2 - 1) ** 2 + x**2) / tau**2
    expected = (s_a**2 * k0 + s_b**2 * k2 - 2 * s_a * s_b / tau * k1) * np.exp(-(x**2))
    np.testing.assert_allclose(report.certificate(x), expected, atol=1e-14)
    np.testing.assert_allclose(report.p0, [[s_a], [s_b / tau**2]])
    assert report.certificate(0, 1) == pytest.approx(2 * s_a * s_b * (1 - tau**2) / tau)


def test_the_curvature_that_breaks_tau_one():
    report = check_case("tau-one-fails-on-grid")
    assert report.certificate(0.0, order=2) == pytest.approx(0.010847316179, abs=1e-11)


def test_eta_v_interpolates_with_a_vanishing_derivative():
    report = check_case("figure-8-cbp-10")
    cells, h = report.grid.points, report.grid.step[0]
    np.testing.assert_allclose(report.certificate(cells[report.support]), 1)
    np.testing.assert_allclose(report.eta(cells[report.support], 1), 0, atol=1e-12)
    off = np.delete(cells, report.support)
    assert report.ic.value == pytest.approx(
        (report.eta(off) + h / 2 * abs(report.eta(off, 1))).max()
    )


def skewed_plane():
    t = np.random.default_rng(0).uniform(-2, 2, (60, 2))
    atom = "exp(-(t1 - x)^2 - (t2 - y)^2 - (t1 - x)*(t2 - y) + I*t1*y)"
    spikes = ct.Spikes([[-0.45, 0.05], [0.95, 0.55]], [1, 2j])
    return ct.check(ct.Atoms(atom, t, ("x", "y")), spikes, ct.Grid(-1, 1, (5, 5)), tau=(0.7, 1.1))


@pytest.mark.parametrize(
    "make", [lambda: check_case("laplace"), lambda: check_case("fourier-complex"), skewed_plane]
)
def test_f0_is_the_squared_score_of_p0_and_its_derivatives_are_right(make):
    report = make()
    design = ct.design(report.operator, report.grid, tau=report.tau)
    scores = abs(design.toarray().conj().T @ report.p0.ravel()).reshape(report.grid.size, -1) ** 2
    np.testing.assert_allclose(report.certificate(report.grid.points), scores.sum(1), atol=1e-12)
    np.testing.assert_allclose(scores.sum(1)[report.support], 1)
    x, step = report.spikes.positions[0] + 0.013, 1e-6
    moves = step * np.eye(report.grid.dimension).reshape(-1, *np.shape(x))
    for function in (report.certificate, report.eta):
        for order in (0, 1):
            slopes = [(function(x + m, order) - function(x - m, order)) / (2 * step) for m in moves]
            np.testing.assert_allclose(
                function(x, order + 1), np.squeeze(slopes), rtol=1e-6, atol=1e-8
            )


def test_a_skewed_metric_gives_the_same_margin_in_balls():
    report = skewed_plane()
    proved = ct.check(report.operator, report.spikes, report.grid, tau=report.tau, rigorous=True)
    assert proved.ic.proved
    assert proved.ic.margin == pytest.approx(report.ic.margin, rel=1e-9)


def test_the_certificate_of_a_tight_cluster_is_evaluated_in_balls():
    report = check_case("float64-gets-wrong-verdict")
    np.testing.assert_allclose(report.eta(report.spikes.positions), 1, rtol=1e-15)
