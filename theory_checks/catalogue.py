"""All the sections, in the order of their sources, and choosing among their claims."""

from collections.abc import Sequence
from fnmatch import fnmatchcase

from theory_checks.ledger import Claim, Section
from theory_checks.paper import (
    appendix,
    comparison,
    discretized,
    invariant,
    lemma_5,
    model,
    recovery,
    sparsistency,
    theorem_2,
)
from theory_checks.talk import duality, guarantees, noise, regimes

PAPER = model, sparsistency, theorem_2, discretized, invariant, recovery, lemma_5, comparison
SECTIONS = [m.section for m in (*PAPER, appendix, guarantees, duality, regimes, noise)]


def matches(claim: Claim, pattern: str) -> bool:
    """Return whether the pattern is the claim's id, its first words, its name or a glob of it."""
    slug = "-".join(pattern.lower().split())
    return fnmatchcase(f"{claim.id}-", f"{slug}-*") or claim.name.lower() == pattern.lower()


def select(patterns: Sequence[str]) -> list[tuple[Section, Claim]]:
    """Return the claims that match any pattern, or all of them if there is no pattern."""
    return [
        (section, claim)
        for section in SECTIONS
        for claim in section.claims
        if not patterns or any(matches(claim, pattern) for pattern in patterns)
    ]
