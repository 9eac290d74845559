"""Claims, their recorded outcomes, and running them."""

import inspect
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum
from importlib.util import find_spec

import certify as ct
from theory_checks.evidence import UNDECIDED, Basis, Finding, Outcome

type Check = Callable[[], Finding]
INSTALL = 'Not run: it needs CVXPY. Install that with `pip install -e ".[conic]"`.'


class Slip(StrEnum):
    """Why a claim is refuted."""

    TYPO = "typo"
    SUBSTANCE = "substance"
    CONTROL = "control"


TYPO, SUBSTANCE, CONTROL = Slip


@dataclass
class Claim:
    """A statement, which is its check's docstring, and the outcome that the check last found."""

    check: Check
    name: str
    recorded: Outcome
    slip: Slip | None = None
    needs_cvxpy: bool = False
    correction: Claim | None = None

    @property
    def id(self) -> str:
        """The check's name, with hyphens."""
        return self.check.__name__.replace("_", "-")

    @property
    def statement(self) -> str:
        """The claim in our own words, on one line."""
        return " ".join((inspect.getdoc(self.check) or "").split())

    def corrected(self, recorded: Outcome) -> Callable[[Check], Check]:
        """Return a decorator for the check of what holds in place of this claim."""

        def attach(check: Check) -> Check:
            self.correction = Claim(check, f"{self.name}, corrected", recorded)
            return check

        return attach


@dataclass
class Section:
    """The claims of one section of a source, in its order."""

    source: str
    title: str
    claims: list[Claim] = field(default_factory=list)

    def claim(
        self, name: str, recorded: Outcome, slip: Slip | None = None, *, needs_cvxpy: bool = False
    ) -> Callable[[Check], Claim]:
        """Return a decorator that enters a check in this section."""

        def enter(check: Check) -> Claim:
            self.claims.append(Claim(check, name, recorded, slip, needs_cvxpy))
            return self.claims[-1]

        return enter


@dataclass(frozen=True)
class Entry:
    """A claim of a section with what its check found, and the same for its correction."""

    section: Section
    claim: Claim
    finding: Finding
    ran: bool = True
    correction: Entry | None = None

    @property
    def as_recorded(self) -> bool:
        """Whether nothing that was run came out otherwise than recorded."""
        own = not self.ran or self.finding.outcome is self.claim.recorded
        return own and (self.correction is None or self.correction.as_recorded)


def run(section: Section, claim: Claim) -> Entry:
    """Derive the outcome of a claim and of its correction."""
    if claim.needs_cvxpy and find_spec("cvxpy") is None:
        return Entry(section, claim, Finding(UNDECIDED, Basis.FLOATS, INSTALL), ran=False)
    with warnings.catch_warnings(action="error", category=ct.ConvergenceWarning):
        try:
            finding = claim.check()
        except ct.ConvergenceWarning as warning:
            finding = Finding(UNDECIDED, Basis.FLOATS, f"A solver stopped short: {warning}.")
    correction = None if claim.correction is None else run(section, claim.correction)
    return Entry(section, claim, finding, correction=correction)
