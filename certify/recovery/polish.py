"""From a convex minimiser to the best estimate: merge, refit, and let the fit decide the count."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import solve_triangular

from certify.inputs import Array
from certify.model.spikes import Spikes
from certify.recovery import moves
from certify.recovery.evidence import Evidence
from certify.recovery.moves import Moves
from certify.recovery.scene import Scene
from certify.recovery.shifts import atom_norms
from certify.solvers.signal import Signal
from certify.solvers.sliding import Fit, least_squares

MAX_ROUNDS = 60
# A move is tried if its forecast comes within this factor of breaking even.
DOUBT = 1.15
# After a batch of moves fails, this many are tried one by one.
SINGLE_TRIES = 3
# A refit ends when the gradient is this share of ‖r‖/√n: far below the statistical error.
REFIT_SHARE = 1e-3
# At most this many spikes are looked for together in a residual that resembles noise, and they
# must explain this share of it.
HIDDEN_SPIKES, HIDDEN_SHARE = 128, 0.6


def merged(scene: Scene, data: Signal, raw: Spikes, radius: float, least: float) -> Fit:
    """Return `raw` with the spikes within `radius` widths of a stronger one merged into it.

    Merged spikes with a coefficient below `least` are left out. Both steps are optimistic, since
    `polish` splits and adds again wherever the data ask for it.
    """
    if not len(raw):
        return Fit.empty(data)
    x = scene.region.place(raw.points)
    c = raw.amplitudes * atom_norms(scene.operator, x)
    order = np.argsort(-np.abs(c))[: np.count_nonzero(c)]
    x, c = x[order], c[order]
    leaders = scene.ruler.leaders(x, radius)
    mass, total, moment = np.zeros(len(c)), np.zeros_like(c), np.zeros_like(x)
    np.add.at(mass, leaders, np.abs(c))
    np.add.at(total, leaders, c)
    np.add.at(moment, leaders, np.abs(c)[:, None] * scene.region.offset(x, x[leaders]))
    kept = mass > max(least, 0)
    return Fit(data, scene.region.place(x[kept] + moment[kept] / mass[kept, None]), total[kept])


class Polish:
    """A local search for the spikes of least `Evidence.cost`."""

    def __init__(self, scene: Scene, evidence: Evidence) -> None:
        self.scene, self.evidence = scene, evidence

    def run(self, start: Fit) -> Fit:
        """Return the best fit found from `start`, whose strongest spikes come first."""
        room = int(min(len(start), self.evidence.most_spikes))
        fit = self.refit(start if room == len(start) else start.only(np.arange(room)))
        for _ in range(MAX_ROUNDS):
            trials = map(self.refit, self._proposals(fit))
            better = next((trial for trial in trials if self._gains(trial, fit)), None)
            if better is None:
                break
            fit = better
        return fit

    def cost(self, fit: Fit) -> float:
        """Return the evidence's cost of a fit."""
        return self.evidence.cost(fit.residual.norm**2, len(fit))

    def refit(self, fit: Fit) -> Fit:
        """Return the least-squares fit nearby. Where signs are known, wrong ones are dropped."""
        tol = REFIT_SHARE / np.sqrt(min(self.evidence.size, 1e6))
        fit = least_squares(fit, self.scene.region, tol)
        while self.scene.positive and (fit.c.real <= 0).any():
            fit = least_squares(fit.only(fit.c.real > 0), self.scene.region, tol)
        return fit

    def _gains(self, trial: Fit, fit: Fit) -> bool:
        # A tenth of a deviation squared is no reason to go on.
        unit = 1 if self.evidence.std is not None else 1 / self.evidence.freedom(len(fit))
        return self.cost(trial) < self.cost(fit) - 0.1 * unit

    def _proposals(self, fit: Fit) -> Iterator[Fit]:
        energy, count = fit.residual.norm**2, len(fit)
        worth = self.evidence.worth(energy, count, -1)
        fewer = moves.removals(self.scene, fit, worth**0.5)
        yield from self._batches(fit, fewer.take(fewer.change < DOUBT * worth), count)

        room = self.evidence.most_spikes - count
        worth = self.evidence.worth(energy, count, 1)
        if room < 1 or DOUBT * energy < worth:
            return
        more = moves.insertions(self.scene, fit, worth**0.5)
        least = max(worth / DOUBT, -more.change.min(initial=0) * moves.SIDE_LOBE_SHARE**2)
        yield from self._batches(fit, more.take(-more.change > least), room)
        yield from self._hidden(fit)

    def _batches(self, fit: Fit, options: Moves, room: float) -> Iterator[Fit]:
        """Yield the fit after all the moves that don't interfere, then after fewer and fewer."""
        if not len(options.x):
            return
        options = options.take(np.argsort(options.change, kind="stable"))
        apart = self.scene.ruler.leaders(options.x, moves.CROWDED) == np.arange(len(options.x))
        batch = options.take(apart & _first_claims(options.removed))
        size = int(min(len(batch.x), room))
        while size > 1:
            yield batch.take(slice(size)).applied_to(fit)
            size //= 4
        singles = options.take(_first_claims(np.sort(options.removed)[:, :1]))
        for i in range(min(SINGLE_TRIES, len(singles.x))):
            yield singles.take(slice(i, i + 1)).applied_to(fit)

    def _hidden(self, fit: Fit) -> Iterator[Fit]:
        """Yield the fit with many spikes added at once, where each passes the others off as noise.

        Of s equal spikes, one explains 1/s of ‖r‖², which is too little once s > n/u².
        """
        evidence, count, energy = self.evidence, len(fit), fit.residual.norm**2
        room = int(min(HIDDEN_SPIKES, 0.8 * evidence.most_spikes - count))
        masked = evidence.freedom(count) < 2 * room * evidence.threshold**2
        if evidence.std is not None or room < 2 or not masked:
            return
        x, values = (part[:room] for part in moves.residual_peaks(self.scene, fit, 0.0, 0.2))
        if len(x) < 2:
            return
        gram = moves.unit_pairs(self.scene.operator, x[None])[0, :, 0, :, 0]
        root = np.linalg.cholesky(gram + 1e-6 * np.eye(len(x)))
        shares = np.cumsum(np.abs(solve_triangular(root, values, lower=True)) ** 2) / energy
        # Sliding will explain more than the peaks do where they stand.
        left = energy * np.maximum(1 - shares, 1e-6) ** 1.5
        costs = [evidence.cost(rest, count + j + 1) for j, rest in enumerate(left)]
        best = int(np.argmin(np.where(shares > HIDDEN_SHARE, costs, np.inf)))
        if best and costs[best] < self.cost(fit):
            rows = slice(best + 1)
            yield Fit(fit.data, np.concatenate([fit.x, x[rows]]), np.r_[fit.c, values[rows]])


def _first_claims(removed: Array) -> Array:
    """Say which moves remove no spike that an earlier one names."""
    rows = np.arange(len(removed))[:, None]
    first = np.full(removed.max(initial=0) + 1, len(removed))
    np.minimum.at(first, removed, rows)
    return np.asarray((first[removed] == rows).all(axis=1))
