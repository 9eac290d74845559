"""What a prover returns: bounds on an extremum, and the verdict on a claimed bound."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from certify import inputs
from certify.display import Result
from certify.errors import InputError
from certify.proofs.outward import SHOWN_DIGITS, Side, ceiling_text, floor_text
from certify.proofs.search import Maximum

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def place(where: Mapping[str, float] | None) -> str:
    """Return a point as text, such as `x = 0.3, tau = 1`."""
    pairs = (f"{name} = {at!r}".removesuffix(".0") for name, at in (where or {}).items())
    return ", ".join(pairs) or "no point"


class Where(dict[str, float]):
    """A point by the names of its variables. It also answers to their symbols and positions."""

    def __missing__(self, key: Any) -> float:
        if isinstance(key, int) and -len(self) <= key < len(self):
            return list(self.values())[key]
        if str(key) not in self:
            raise KeyError(key)
        return self[str(key)]


@dataclass(frozen=True, repr=False, eq=False)
class Verdict(Result):
    """Whether a claimed bound holds everywhere on a box.

    Attributes:
        claim: The inequality, as text.
        holds: True if proved, False if refuted, None if undecided.
        status: The same as a word: "proved", "refuted" or "undecided".
        where: After a refutation, a point at which the inequality fails.
        reason: The evidence.
    """

    claim: str
    holds: bool | None
    status: str
    where: dict[str, float] | None
    reason: str

    def __bool__(self) -> bool:
        return self.holds is True

    def headline(self) -> str:
        return f"{self.claim} is {self.status}: {self.reason}."


@dataclass(frozen=True, repr=False, eq=False)
class Enclosure(Result):
    """Proved bounds lower ≤ sup f ≤ upper, or the same for an infimum.

    The bounds hold both as binary floats and as the decimals that they print as.

    Attributes:
        where: The best point found, by variable. For a supremum, f(where) ≥ lower. None if f
            could be evaluated nowhere.
        converged: Whether the bounds are within the tolerance of each other.
        reason: Why not, or "".
        formula: What was bounded.
        box: The range of each variable.
        extremum: "sup" or "inf".
        boxes: How many boxes were examined.
    """

    lower: float
    upper: float
    where: dict[str, float] | None
    converged: bool
    reason: str
    formula: str
    box: dict[str, Side]
    extremum: str = "sup"
    boxes: int = 0
    # From `supremum`: f at a point of floats, and the search, to be run again with a threshold.
    _function: Callable[..., float] | None = field(default=None, kw_only=True)
    _search: Callable[..., Maximum] | None = field(default=None, kw_only=True)

    @staticmethod
    def of(found: Maximum, formula: str, box: Mapping[str, Side], **private: Any) -> Enclosure:
        """Return the result of a search, with its variables named."""
        where = None if found.where is None else Where(zip(box, found.where, strict=True))
        state = found.lower, found.upper, where, found.converged, found.reason
        return Enclosure(*state, formula, dict(box), boxes=found.boxes, **private)

    @property
    def width(self) -> float:
        """upper − lower."""
        return 0.0 if self.lower == self.upper else self.upper - self.lower

    def decide(self, bound: float) -> Verdict:
        """Prove or refute that f ≤ `bound` on the whole box (f ≥ `bound` for an infimum)."""
        bound = inputs.real(bound, "the bound")
        known = self
        if self._search is not None and self.lower <= bound < self.upper:
            found = self._search(threshold=bound)
            known = Enclosure.of(found, self.formula, self.box)
            holds = found.below
        elif self.extremum == "sup":
            holds = True if self.upper <= bound else False if self.lower > bound else None
        else:
            holds = True if self.lower >= bound else False if self.upper < bound else None
        claim = f"{self.formula} {'≤' if self.extremum == 'sup' else '≥'} {bound!r}"
        evidence = f"its {self.extremum} is in {known.interval()}"
        if holds is False:
            reason = f"it fails at {place(known.where)}; {evidence}"
            return Verdict(claim, False, "refuted", known.where, reason)
        if holds:
            return Verdict(claim, True, "proved", None, evidence)
        return Verdict(claim, None, "undecided", None, f"{evidence}; {known.reason}".strip("; "))

    def interval(self, digits: int = SHOWN_DIGITS) -> str:
        """Return the bounds as text, rounded outward."""
        digits = inputs.whole(digits, "digits", least=1, most=1000)
        return f"[{floor_text(self.lower, digits)}, {ceiling_text(self.upper, digits)}]"

    def headline(self) -> str:
        bounds = f"{self.extremum} of {self.formula} is in {self.interval()}"
        if self.converged:
            return f"Proved: the {bounds}."
        return f"The {bounds}, which is wider than asked: {self.reason}."

    def rows(self) -> list[tuple[str, str]]:
        box = ", ".join(f"{name} in [{a:.12g}, {b:.12g}]" for name, (a, b) in self.box.items())
        return [("over", box), ("best point", place(self.where)), ("boxes", f"{self.boxes:,}")]

    def plot(self, ax: "Axes | None" = None, along: str | None = None) -> "Axes":
        """Draw f through the best point, `along` one variable (the first), under its bound."""
        from certify.plots.enclosure import plot_enclosure

        if self._function is None or self.where is None:
            raise InputError("only a result of supremum that has a best point can be plotted")
        name = next(iter(self.box)) if along is None else inputs.choice(along, "along", self.box)
        return plot_enclosure(self, self._function, name, ax)
