from functools import cache

import numpy as np
import pytest

from tests.reference_cases import CASES, check_case

report_of = cache(check_case)


@pytest.mark.parametrize("name", CASES)
def test_reference_case(name):
    report, expected = report_of(name), CASES[name]["expected"]
    assert report.ic.holds is expected["ic_holds"]
    assert report.ic.value == pytest.approx(expected["ic_value"], abs=1e-9)
    assert report.ic.margin == pytest.approx(expected["ic_margin"], rel=1e-6, abs=0)
    if "windows" in expected:
        assert report.recoverable is expected["recoverable"]
        assert report.lam_max == pytest.approx(expected["lam_max"], rel=1e-9)
        np.testing.assert_allclose(report.windows, expected["windows"], rtol=1e-6)
    assert report.confirmed is (None if name.startswith("float64") else True)
    assert (report.bits > 53) == name.startswith("float64")


def test_the_radius_is_exact_for_the_lasso_and_within_3_for_sr_lasso():
    factors = {"lasso": [], "sr-lasso": [], "cbp": []}
    for report in map(report_of, CASES):
        if report.recoverable:
            factors[report.method].append(report.breaking_noise / report.noise_radius)
    assert min(min(found) for found in factors.values()) >= 1
    assert max(factors["lasso"]) < 1 + 1e-6
    assert np.median(factors["sr-lasso"]) < 3


def test_the_report_says_why_not_and_where_ic_misleads():
    lost = report_of("ic-holds-but-weak-spike-is-lost")
    assert "x = 6.25 vanishes before the false one at x = 1 " in lost.reason
    assert "it holds, yet no λ works" in lost.notes[0]
    assert "it fails, yet there is a window" in report_of("ic-fails-but-window").notes[0]
    assert report_of("figure-5-tau-0.8").notes == ()


def test_only_a_window_that_keeps_almost_nothing_is_fragile():
    thin = report_of("thin-window")
    assert thin.retained == pytest.approx(thin.lam_max - thin.lam, rel=1e-9)  # soft thresholding
    assert "fragile" in str(thin)
    assert "fragile" not in str(report_of("figure-5-tau-0.8"))
