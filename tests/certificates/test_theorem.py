import numpy as np
import pytest

import certify as ct
from tests.reference_cases import check_case

GRID = ct.Grid(-10, 16, 27)


def test_the_constants_of_one_gaussian_spike_have_closed_forms():
    tau = 0.9
    theorem = ct.check(ct.GaussianKernel(1), ct.Spikes([0.0]), GRID, tau=tau, rigorous=True).theorem
    x = np.linspace(0, theorem.r, 1000)
    bend = (4 * tau**2 * x**4 + (4 - 10 * tau**2) * x**2 - 2 + 2 * tau**2) * np.exp(-(x**2))
    assert theorem.epsilon_1 == pytest.approx(0, abs=1e-30)
    assert pytest.approx(-bend.max()) == theorem.M
    assert theorem.mu == pytest.approx(1 - (1 + tau**2 * theorem.r**2) * np.exp(-(theorem.r**2)))
    # ‖φ′‖ = 1, ‖φ″‖² = 3 and ‖φ‴‖² = 15.
    assert pytest.approx((1, 2 * 3**0.5 * tau**2, 2 * (15**0.5 * tau**2 + 3 * tau**2))) == theorem.B


@pytest.mark.parametrize("shift", [0, 1e-4, 5e-4])
def test_what_the_theorem_guarantees_lies_inside_the_exact_window(shift):
    report = ct.check(ct.GaussianKernel(1), ct.Spikes([shift, 5]), GRID, tau=0.9, rigorous=True)
    (low, high), (exact,) = report.theorem.window, report.windows
    assert exact[0] <= low < high < exact[1]
    assert report.theorem.remainder == pytest.approx(shift**2 * 3**0.5 / 2, rel=1e-3)


def test_the_theorem_says_when_it_gives_nothing():
    assert not check_case("figure-5-tau-0.8", rigorous=True).theorem.applies
    assert "one dimension only" in check_case("figure-8-cbp-10", rigorous=True).theorem.reason
