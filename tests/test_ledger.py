"""The ledger: its outcomes, its page, and that every way of judging can say no."""

import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest
import sympy as sp

import certify as ct
from theory_checks import __main__ as command
from theory_checks import evidence as by
from theory_checks import ledger, report
from theory_checks.catalogue import select
from theory_checks.evidence import PROVED, REFUTED, SUPPORTED, UNDECIDED
from theory_checks.paper import lemma_5

ROOT = Path(__file__).resolve().parents[1]
CLAIMS = {claim.id: claim for _, claim in select([])}
x = sp.Symbol("x")


def test_every_claim_has_its_recorded_outcome_and_the_page_is_current(capsys):
    pytest.importorskip("cvxpy")
    status, page = command.main(["--markdown"]), capsys.readouterr().out
    assert [line for line in page.splitlines() if "UNEXPECTED" in line] == []
    assert status == 0
    committed = (ROOT / "docs" / "claims.md").read_text(encoding="utf-8")
    advice = "run: python -m theory_checks --markdown > docs/claims.md"
    assert page.splitlines() == committed.splitlines(), advice


def test_claims_are_stated_and_refutations_are_classed_and_corrected():
    assert len(CLAIMS) == len(select([]))
    for claim in CLAIMS.values():
        assert claim.statement
        assert (claim.slip is not None) == (claim.recorded is REFUTED)
        assert (claim.correction is not None) == (claim.slip in (ledger.TYPO, ledger.SUBSTANCE))
        if claim.correction is not None:
            assert claim.correction.statement
            assert claim.correction.recorded in (PROVED, SUPPORTED)


def test_json_from_the_command_line_with_a_narrow_encoding():
    done = subprocess.run(
        [sys.executable, "-m", "theory_checks", "--json", "eq-9", "normalised-curvature"],
        cwd=ROOT,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        capture_output=True,
        check=True,
    )
    proved, refuted = json.loads(done.stdout)
    assert (proved["id"], proved["outcome"], proved["correction"]) == ("eq-9", "proved", None)
    assert (refuted["outcome"], refuted["slip"]) == ("refuted", "typo")
    assert refuted["correction"]["outcome"] == "proved"
    assert all(f"`{key}`" in report.INTRODUCTION for key in proved)


def test_a_changed_kernel_changes_the_outcome_and_the_exit_status(monkeypatch, capsys):
    assert command.main(["lemma-5-closed-forms"]) == 0
    monkeypatch.setattr(lemma_5, "K1", -lemma_5.K1)
    assert command.main(["lemma-5-closed-forms"]) == 1
    assert "NOT as recorded: lemma-5-closed-forms" in capsys.readouterr().out


def test_a_failed_correction_fails_the_ledger(monkeypatch):
    correction = CLAIMS["normalised-curvature"].correction
    monkeypatch.setattr(correction, "check", lambda: by.identity(1, -1))
    assert command.main(["normalised-curvature"]) == 1


def test_a_solver_that_stops_short_decides_nothing():
    def check():
        warnings.warn("gap 1", ct.ConvergenceWarning, stacklevel=1)
        return by.sampled(True, "")

    entry = ledger.run(ledger.Section("", ""), ledger.Claim(check, "", SUPPORTED))
    assert entry.finding.outcome is UNDECIDED
    assert not entry.as_recorded


def test_without_cvxpy_the_sdp_claims_say_that_they_were_not_run(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "cvxpy", None)
    ids = [claim.id for claim in CLAIMS.values() if claim.needs_cvxpy]
    assert command.main(["--json", *ids]) == 0
    records = json.loads(capsys.readouterr().out)
    assert [(r["ran"], r["outcome"]) for r in records] == [(False, "undecided")] * 2
    assert all("Not run" in r["evidence"] and "pip install" in r["evidence"] for r in records)
    assert command.main(ids) == 0
    assert "2 not run" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("pattern", "ids"),
    [
        ("lemma-1", ["lemma-1", "lemma-1-limit"]),
        ("Lemma 6", ["lemma-6", "lemma-6-corollary"]),
        ("Lemma 5, 0.9962", ["lemma-5-far-k0"]),
        ("*-far-k?", ["lemma-5-far-k0", "lemma-5-far-k2"]),
    ],
)
def test_selection(pattern, ids, capsys):
    assert command.main(["--list", pattern]) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == ids


def test_an_unknown_claim_is_bad_input(capsys):
    with pytest.raises(SystemExit, match="2"):
        command.main(["eq-9", "lemma-99"])
    assert "lemma-99" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("judge", "outcome"),
    [
        (lambda: by.identity((x + 1) ** 2, x**2 + 2 * x + 1), PROVED),
        (lambda: by.identity([x, x], [x, x + sp.Rational(1, 10**30)]), REFUTED),
        (lambda: by.identity(x, sp.Rational(2, 7)), UNDECIDED),  # equal at the point tried
        (lambda: by.exact(x > 0, ""), UNDECIDED),
        (lambda: by.bounded("x*exp(-x)", {"x": (0, np.inf)}, 0.3679), PROVED),
        (lambda: by.bounded("x*exp(-x)", {"x": (0, np.inf)}, 0.3678), REFUTED),
        (lambda: by.touches_zero(sp.cos(x) - 1, x, 2, 1, 6, {}, ""), PROVED),
        (lambda: by.touches_zero(x**4 - x**2, x, 2, 0.1, 2, {}, ""), REFUTED),
        # It is positive only on (0, 1e-9), where samples would not look.
        (lambda: by.touches_zero(x / 10**9 - x**2, x, 2, 0.1, 2, {}, ""), UNDECIDED),
        (lambda: by.sampled([True, True], ""), SUPPORTED),
        (lambda: by.sampled([True, False], ""), REFUTED),
        (lambda: by.sampled([], ""), UNDECIDED),
        (lambda: by.agree([1, 2], [1, 2.1], 0.01, ""), REFUTED),
        (lambda: by.agree([1, np.nan], 1, 0.01, ""), UNDECIDED),
        (lambda: by.within([0.5, 1.01], ""), REFUTED),
        (lambda: by.within([0.5, -3], ""), REFUTED),  # a negative bound
        (lambda: by.instance(by.exact(True, "")), SUPPORTED),
        (lambda: by.every(by.exact(True, ""), by.sampled(True, "")), SUPPORTED),
        (lambda: by.every(by.exact(x > 0, ""), by.sampled(False, "")), REFUTED),
        (lambda: by.readings(by.sampled(True, ""), by.sampled(False, "")), UNDECIDED),
        (lambda: by.readings(by.sampled(False, ""), by.sampled(False, "")), REFUTED),
    ],
)
def test_outcomes_follow_from_the_evidence(judge, outcome):
    assert judge().outcome is outcome


def test_mathematics_stays_text_in_the_page():
    assert report.escaped("|K1| <1, z*_i [a]") == r"\|K1\| &lt;1, z\*\_i \[a\]"
