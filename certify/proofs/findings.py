"""From the enclosures at one radius to a verdict on Theorem 3's hypotheses."""

from certify.proofs.enclosure import Enclosure, place
from certify.proofs.hypotheses import Hypotheses
from certify.proofs.outward import ceiling_text, decimal, floor_text


class Findings:
    """Each hypothesis at one radius: whether it holds, and what to say if not."""

    def __init__(self, hypotheses: Hypotheses, radius: float) -> None:
        self.hypotheses, self.radius = hypotheses, radius
        (low, high), fourth = hypotheses.tau, hypotheses.shape.fourth
        excess = fourth * decimal(low) ** 2 - 1
        in_range = False if high > 1 or excess <= 0 else True if excess > 0 else None
        least = float(fourth.rsqrt())
        self.states = {"tau": (in_range, f"equation 26 needs {least:.6g} < τ ≤ 1")}
        self.far = hypotheses.far(radius)
        self.near = hypotheses.near(radius) if in_range else (None, None)
        for name, ratio in zip(("near_k0", "near_k2"), self.near, strict=True):
            if ratio is not None:
                state = True if ratio.lower > 0 else False if ratio.upper <= 0 else None
                self.states[name] = state, _evidence("the near region", ratio, "above 0", state)
        for name, far in zip(("far_k0", "far_k2"), self.far, strict=True):
            state = True if far.upper < 1 else False if far.lower >= 1 else None
            self.states[name] = state, _evidence("the far region", far, "below 1", state)

    @property
    def failed(self) -> tuple[str, ...]:
        """The names of the refuted hypotheses."""
        return tuple(name for name, (state, _) in self.states.items() if state is False)

    def verdict(self, searched: bool = False) -> tuple[bool | None, str]:
        """Combine the findings. If r was `searched` for, a no must cover every radius."""
        failed = {name: self.states[name][1] for name in self.failed}
        unknown = [text for state, text in self.states.values() if state is None]
        if not failed and not unknown:
            return True, "Proved: Theorem 3's hypotheses hold."
        if not failed:
            return None, f"Theorem 3's hypotheses are undecided: {'; '.join(unknown)}."
        details = failed.get("tau") or "; ".join(failed.values())
        if not searched or "tau" in failed:
            return False, f"Theorem 3's hypotheses are refuted: {details}."
        # A near bound that fails at r fails for larger radii, and a far bound for smaller ones.
        if {name.split("_")[0] for name in failed} == {"near", "far"}:
            return False, f"Theorem 3's hypotheses are refuted for every radius: {details}."
        return None, f"No radius was found for Theorem 3's hypotheses. At the one tried, {details}."


def _evidence(region: str, bound: Enclosure, wanted: str, state: bool | None) -> str:
    need = f"{region} needs {bound.formula} {wanted}"
    if state is None:
        return f"{need}, and its {bound.extremum} is in {bound.interval(7)}"
    value = floor_text(bound.lower, 7) if bound.extremum == "sup" else ceiling_text(bound.upper, 7)
    return f"{need}, but it reaches {value} at {place(bound.where)}"
