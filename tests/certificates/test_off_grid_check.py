import json
import pickle

import mpmath as mp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import certify as ct
from certify.certificates.off_grid.proof import prove
from certify.certificates.off_grid.vanishing import vanishing
from certify.solvers.gridless.region import Region

GAUSSIAN, SAMPLES = ct.GaussianKernel(1), np.linspace(0, 1, 20)


def check(operator, positions, amplitudes=None, **options):
    return ct.check(operator, ct.Spikes(positions, amplitudes), method="blasso", **options)


def plain_eta(fc, x, signs, t):
    """η_V by least squares over the real and imaginary parts of p."""
    k = np.arange(-fc, fc + 1)[:, None]
    atoms = np.exp(-2j * np.pi * k * x) * signs
    columns = np.hstack([atoms, 1j * atoms, -2j * np.pi * k * atoms])
    targets = np.r_[np.ones(len(x)), np.zeros(2 * len(x))]
    p = np.linalg.lstsq(np.vstack([columns.real, columns.imag]).T, targets)[0].reshape(2, -1)
    return np.exp(2j * np.pi * k * t).T @ (p[0] + 1j * p[1])


@given(st.integers(0, 10_000))
def test_the_verdict_matches_a_dense_scan_of_a_plain_certificate(seed):
    rng, t = np.random.default_rng(seed), np.arange(20_000) / 20_000
    x = (rng.random() + np.cumsum(rng.uniform(0.04, 0.2, 3))) % 1
    signs = [np.exp(2j * np.pi * rng.random(3)), rng.choice([-1, 1], 3)][seed % 2]
    report, eta = check(ct.Fourier(8), x, signs * rng.uniform(1, 2, 3)), plain_eta(8, x, signs, t)
    np.testing.assert_allclose(report.certificate(t[::100]), eta[::100], atol=1e-9)
    assert report.recoverable is bool(abs(eta).max() < 1 + 1e-10)
    assert report.confirmed is not False
    if not report.recoverable:
        assert report.ic.value == pytest.approx(abs(eta).max(), rel=1e-5)


@pytest.mark.parametrize(
    ("operator", "x", "a", "verdict"),
    [
        (GAUSSIAN, [0.3], [1], True),
        (GAUSSIAN, [0, 3], [1, -1], True),
        (GAUSSIAN, [0, 1], [1, -1], False),
        (ct.GaussianKernel(1e-9), [0, 3e-9], [1e9, -1e9], True),
        (ct.CauchyKernel(1), [0, 4], [1, -1], True),
        (ct.Fourier(10), [0.1, 0.25, 0.99], [1, 1j, -1], True),
        (ct.Fourier(10), [0.99, 0.03], [1, -1], False),
        (ct.GaussianBlur(SAMPLES, 0.1), [0.3, 0.7], [1, -1], True),
    ],
)
def test_the_proof_the_search_and_the_solver_agree(operator, x, a, verdict):
    found, proved = check(operator, x, a), check(operator, x, a, rigorous=True)
    assert (found.recoverable, found.confirmed, found.ic.proved) == (verdict, True, False)
    assert (proved.recoverable, proved.ic.proved) == (verdict, True)
    assert "vanishing noise" in " ".join(str(found).split())


@pytest.mark.parametrize(
    "formula",
    [
        "(15 + 15*abs(x) + 6*x^2 + abs(x)^3)*exp(-abs(x))",
        "(105 + 105*abs(x) + 45*x^2 + 10*abs(x)^3 + x^4)*exp(-abs(x))",
        "1e-12*sech(x)",
    ],
)
def test_the_proof_bounds_the_tails_of_a_formula(formula):
    report = check(ct.Kernel(formula), [0, 7], rigorous=True)
    assert (report.recoverable, report.ic.proved) == (True, True)


def test_the_proof_refutes_a_bad_certificate():
    spikes = ct.Spikes([0, 1], [1, -1])
    with vanishing(GAUSSIAN, spikes, 128) as certificate:
        assert prove(certificate, Region.of(GAUSSIAN, (-5, 5)), False).witness


def test_close_positive_spikes_need_more_than_float64():
    report = check(GAUSSIAN, [0, 0.001, 0.002])
    with mp.workdps(80):
        x = [mp.mpf(k) / 1000 for k in range(3)]

        def kappa(u, order):
            return mp.diff(lambda v: mp.exp(-v * v / 2), u, order)

        def row(t, order):
            return [(-1) ** j * kappa(t - c, order + j) for c in x for j in (0, 1)]

        u = mp.lu_solve([row(t, order) for t in x for order in (0, 1)], [1, 0] * 3)
        bend = float(-mp.fdot(row(x[1], 2), u))
    assert (report.recoverable, report.bits > 53) == (True, True)
    assert report.curvature.margin == pytest.approx(bend, rel=1e-6, abs=0)


def test_two_dimensions():
    plane = ct.Product(GAUSSIAN, GAUSSIAN)
    assert check(plane, [[0, 0], [2.5, 2]], [1, -1]).confirmed
    close = check(plane, [[0, 0], [0.6, 0.8]], [1, -1])
    assert close.recoverable is False
    assert close.ic.value == pytest.approx(check(GAUSSIAN, [0, 1], [1, -1]).ic.value)  # isotropy


def test_too_few_measurements():
    report = check(ct.Fourier(1), [0.1, 0.4, 0.7], [1, -1, 1j])
    assert (report.recoverable, report.p0) == (False, None)


def test_a_spline_is_never_called_proved():
    psf = ct.MeasuredPSF(np.exp(-(np.arange(-12, 13) ** 2) / 8), shape=(40,))
    report = check(psf, [12.0, 26.0], rigorous=True)
    assert (report.recoverable, report.ic.proved) == (True, False)


def test_a_report_survives_json_and_pickle_and_plots():
    report = check(ct.Fourier(5), [0.2, 0.6], [1, 1j])
    assert json.loads(json.dumps(report.to_dict()))["ic"]["holds"] is True
    assert pickle.loads(pickle.dumps(report)).eta(0.6) == pytest.approx(1j)
    assert report.plot().get_lines()[0].get_ydata().max() == pytest.approx(1)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([0, 3], {"noise_norm": 0.1}, "vanishing noise"),
        ([1, 1], {}, "same position"),
        ([7], {"grid": ct.Grid(0, 5, 9)}, "outside"),
        ([], {}, "no spikes"),
    ],
)
def test_bad_input_is_named(x, options, message):
    with pytest.raises(ct.InputError, match=message):
        check(GAUSSIAN, x, **options)


@pytest.mark.parametrize("rigorous", [False, True])
def test_a_kernels_distant_lobes_are_searched(rigorous):
    comb = ct.Kernel("exp(-x^2/800)*exp(20*(cos(x) - 1))")
    report = check(comb, [0, 6.28], [1, -1], rigorous=rigorous)
    assert report.recoverable is False
    assert report.ic.value >= abs(report.eta(-18.85)) > 3


def test_atoms_that_recur_need_a_region():
    aliased = ct.Fourier(frequencies=np.arange(-10, 11) + 0.5)
    with pytest.raises(ct.InputError, match="give a grid"):
        check(aliased, [0.1, 0.3])
    assert check(aliased, [0.1, 0.3], grid=ct.Grid(0, 0.9, 5)).recoverable


def test_decay_rates_are_not_negative():
    assert check(ct.Laplace(8 * SAMPLES), [1, 2]).region[0][0] == 0


def test_many_separated_spikes_stay_in_floats():
    report = check(ct.Fourier(200), np.arange(50) / 50 + 0.0002, np.exp(1j * np.arange(50)))
    assert (report.recoverable, report.bits) == (True, 53)


@pytest.mark.parametrize("rigorous", [False, True])
@pytest.mark.parametrize("distance", [0.0003, 0.002, 0.02, 0.03, 0.2])
def test_spikes_with_aliases_are_never_recoverable(distance, rigorous):
    # With even frequencies only, x and x + ½ have the same atom.
    even = ct.Fourier(frequencies=np.arange(-10, 11, 2))
    assert not check(even, [0.1, 0.6 + distance], rigorous=rigorous).recoverable
    assert check(even, [0.1, 0.1 + distance], grid=ct.Grid(0, 0.4, 2)).recoverable


def test_the_flat_top_of_a_cluster_is_not_taken_for_a_peak():
    # As two spikes merge, η_V tends to (1 + x²/2)·exp(−x²/2), which has no other peak.
    report = check(GAUSSIAN, [0, 1e-9])
    assert (report.recoverable, report.ic.value) == (True, 0)


def test_a_lam_above_lam_max_confirms_nothing():
    report = check(GAUSSIAN, [0, 1e-9], [1, -1])
    assert (report.recoverable, report.confirmed) == (False, None)


def test_positions_are_read_on_the_circle():
    arc = ct.Grid(-0.2, 0.5, 4)
    turned, plain = (check(ct.Fourier(5), [x, 0.3], grid=arc) for x in (0.95, -0.05))
    assert turned.ic.value == pytest.approx(plain.ic.value)
    with pytest.raises(ct.InputError, match="same position"):
        check(ct.Fourier(5), [0.1, 1.1])


def test_one_sample_shows_no_shift():
    with pytest.raises(ct.InputError, match="keeps its shape"):
        check(ct.GaussianBlur([0.5], 0.1), [0.3])


def test_more_positive_spikes_than_frequencies_are_not_determined():
    # Carathéodory: fc + 1 positive spikes share their coefficients with other positive measures.
    assert check(ct.Fourier(3), [0.1, 0.3, 0.6]).recoverable is True
    report = check(ct.Fourier(3), [0.1, 0.3, 0.6, 0.8])
    assert (report.recoverable, report.curvature.margin) == (False, 0)
