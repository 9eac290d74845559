"""What `kernel_constants` returns."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import sympy as sp

from certify.display import Result
from certify.model.kernel import Kernel
from certify.proofs.enclosure import Enclosure, place
from certify.proofs.outward import Side, ceiling_text, floor_text
from certify.proofs.theorem import Guarantee

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class Suggestion:
    """Arguments of `kernel_constants` with which the hypotheses were proved."""

    tau: Side
    gamma: str
    radius: float

    def __str__(self) -> str:
        return f"tau={self.tau}, gamma={self.gamma!r}, radius={self.radius!r}"


@dataclass(frozen=True, repr=False, eq=False)
class KernelConstants(Result):
    """Theorem 3's hypotheses, for every τ of an interval and every |γ| up to a bound.

    Attributes:
        holds: True if they are all proved, False if one is refuted, None if undecided.
        reason: The verdict in words.
        failed: The names of the refuted ones: "tau", "near_k0", "near_k2", "far_k0", "far_k2".
        radius: r, in the units of x.
        far_k0: sup of K0 + 2γ|K1| over |x| ≥ r. It must be below 1.
        far_k2: sup of K2 over |x| ≥ r. It must be below 1.
        near_k0: inf of (K0″ + 2γ|K1″|)/K0″(0) over |x| ≤ r. It must be above 0. None if τ is out
            of range.
        near_k2: The same for K2″/K2″(0).
        delta: The least δ proved for the near region, or None. It must be below 1.
        mu: The greatest μ proved for the far region. It must be above 0.
        shift: The largest shift τ²γ/k that γ allows at some τ of the interval.
        delta_min: δ_min for `separation`, if that was given.
        theorem: A separation, shift and grid step that imply (IC) at the least τ, or None. It uses
            `separation` if that is enough, and otherwise the least one found.
        separated: True if `separation` is enough for the theorem, and otherwise None.
        suggestion: Unless `holds`, arguments that work, if any were found.
    """

    holds: bool | None
    reason: str
    failed: tuple[str, ...]
    kernel: str
    tau: Side
    gamma: str
    radius: float
    far_k0: Enclosure
    far_k2: Enclosure
    near_k0: Enclosure | None
    near_k2: Enclosure | None
    delta: float | None
    mu: float
    shift: Enclosure
    separation: float | None
    delta_min: Enclosure | None
    theorem: Guarantee | None
    separated: bool | None
    suggestion: Suggestion | None
    _kernel: Kernel
    _gamma: sp.Expr

    def headline(self) -> str:
        return self.reason

    def rows(self) -> list[tuple[str, str]]:
        low, high = self.tau
        tau = f"τ = {low:.12g}" if low == high else f"τ in [{low:.12g}, {high:.12g}]"
        rows = [("setting", f"{self.kernel}, {tau}, |γ| ≤ {self.gamma}, r = {self.radius:.12g}")]
        for region, bounds in (
            ("|x| ≥ r", (self.far_k0, self.far_k2)),
            ("|x| ≤ r", (self.near_k0, self.near_k2)),
        ):
            rows += [
                (region, f"{b.extremum} {b.formula} in {b.interval()}, at {place(b.where)}")
                for b in bounds
                if b is not None
            ]
        if self.holds and self.delta is not None:
            rows += [
                ("constants", f"δ = {ceiling_text(self.delta, 6)}, μ = {floor_text(self.mu, 6)}"),
                ("shift", f"up to {floor_text(self.shift.lower, 6)}, at {place(self.shift.where)}"),
            ]
        if self.delta_min is not None:
            rows.append(("δ_min", f"{self.delta_min.interval()} at separation {self.separation:g}"))
        if self.theorem is not None:
            rows.append(("theorem", self.theorem.conditions()))
        return rows

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the worst K0 + 2γ|K1| and K2 over τ, with r and the proved level 1 − μ."""
        from certify.plots.constants import plot_constants

        return plot_constants(self, self._kernel, self._gamma, ax)
