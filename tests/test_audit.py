from dataclasses import replace

import numpy as np
import pytest

import certify as ct
from benchmarks.audit.atoms import Atoms
from benchmarks.audit.comparison import audit
from benchmarks.audit.optimality import Optimality
from benchmarks.audit.problems import Problem, random_problem
from benchmarks.audit.reference import OnGrid
from certify.certificates.fixed_lam import at_lams


@pytest.mark.parametrize("seed", range(500_000, 500_060))
def test_random_problems_agree_with_mpmath_and_the_full_solver(seed):
    findings = audit(seed)
    assert findings.faults == []
    assert not findings.tally["Undecided"]


@pytest.mark.parametrize(
    "seed", [*range(2_000_000, 2_000_020), 2_000_112, 2_000_237, 2_100_321, 2_100_514]
)
def test_rare_problems_agree_too(seed):
    assert audit(seed, rare=True).faults == []


@pytest.mark.parametrize(
    ("seed", "rare"),
    [
        pytest.param(1_000_007, False, id="C-BP fits the data exactly"),
        pytest.param(1_001_104, False, id="as many columns as samples"),
        pytest.param(2_000_092, True, id="a poor start for the restricted solver"),
    ],
)
def test_a_support_that_spans_the_data_is_decided(seed, rare):
    findings = audit(seed, rare)
    assert findings.faults == []
    assert findings.tally["No"]


def test_the_breaking_noise_is_the_least_along_its_direction():
    findings = audit(1_114_090)
    assert findings.faults == []
    assert findings.compared["noise_norm's no has a witness"]


def test_a_window_that_ends_in_a_tie_has_its_true_edge():
    findings = audit(2_000_216, rare=True)
    assert findings.faults == []
    assert findings.compared["mpmath beside a window's edge"] > 0


@pytest.mark.parametrize("seed", [2_001_109, 2_001_300])
def test_spikes_a_rounding_away_from_an_alias_keep_their_margins(seed):
    findings = audit(seed, rare=True)
    assert findings.faults == []
    assert findings.compared["η_V's curvature"] == 1


def test_the_reference_refuses_a_minimiser_that_is_one_of_many():
    band, grid = 2 * np.arange(-4, 5), ct.Grid(0, 1, 20, periodic=True)
    operator, twin = ct.Fourier(frequencies=band), Atoms("exp(-2*pi*I*k*x)", k=band)
    for method in ("lasso", "sr-lasso", "cbp"):
        spikes = ct.Spikes([0.1, 0.6], [1, 2])
        problem = Problem("", operator, [twin], grid, spikes, method, np.ones(1), False)
        assert Optimality(OnGrid(problem, np.array([2, 12]))).support_is_right(7.0) is False


def test_blasso_keeps_its_margins_digits_where_a_search_in_balls_costs_too_much():
    findings = audit(813_131)
    assert findings.faults == []
    assert findings.compared["|η_V| at its worst point"] == 1


def test_a_window_below_the_solvers_reach_is_judged_under_noise_in_120_digits():
    findings = audit(809_767)
    assert findings.faults == []
    assert findings.compared["mpmath under the worst noise"] > 0


@pytest.mark.parametrize("seed", [916_067, 930_344, 930_385, 931_256, 931_754])
def test_rounding_takes_little_from_the_radius_beside_a_nearly_dependent_cell(seed):
    problem = random_problem(seed)
    report, spikes = problem.check(), problem.spikes
    with report._case.analysis(256) as analysis:
        best = (analysis.recovery.radius * analysis.supports.scale)[0]
    rows = spikes.points[None], spikes.amplitudes[None]
    options = {"method": problem.method, "tau": problem.taus}
    many = ct.check_many(problem.operator, *rows, problem.grid, **options)
    at_lam = at_lams(report._case.design, *rows, np.array([[report.lam]]))
    found = report.noise_radius, many.noise_radius[0], at_lam.noise_radius[0, 0]
    np.testing.assert_allclose(found, best, rtol=3e-3)


def test_ripples_of_rounding_on_a_flat_top_are_no_peaks():
    findings = audit(1_005_996)
    assert findings.faults == []
    assert findings.compared["η_V's highest other peak"] == 1


def halved_peak(report):
    return replace(report, ic=replace(report.ic, value=report.ic.value / 2))


def nudged_margin(report):
    return replace(report, ic=replace(report.ic, margin=report.ic.margin * 1.0001))


def overlooked_peak(report):
    return replace(report, ic=replace(report.ic, holds=True, margin=1.0, worst=None))


def shrunken_window(report):
    return replace(report, windows=tuple((low, 0.99 * high) for low, high in report.windows))


def overstated_radius(report):
    return replace(report, noise_radius=2 * report.breaking_noise)


@pytest.mark.parametrize(
    ("seed", "spoil", "comparison"),
    [
        (500_005, nudged_margin, "(IC) margin"),
        (500_005, shrunken_window, "beside a window's edge"),
        (809_767, overstated_radius, "mpmath under the worst noise"),
        (500_008, nudged_margin, "|η_V| at its worst point"),
        (500_008, overlooked_peak, "sup |η_V|"),
        (500_041, halved_peak, "η_V's highest other peak"),
    ],
)
def test_the_audit_notices_a_spoilt_report(monkeypatch, seed, spoil, comparison):
    check = ct.check
    monkeypatch.setattr(ct, "check", lambda *given, **options: spoil(check(*given, **options)))
    assert any(comparison in fault.partition(":")[0] for fault in audit(seed).faults)
