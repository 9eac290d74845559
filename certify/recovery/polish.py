"""From a convex minimiser to the best estimate: merge, refit, and let the fit decide the count."""

import math
from collections.abc import Callable, Iterator

import numpy as np
from scipy.linalg import solve_triangular

from certify.inputs import Array
from certify.model.spikes import Spikes
from certify.recovery import moves
from certify.recovery.evidence import Evidence
from certify.recovery.moves import Moves
from certify.recovery.search_area import Scene
from certify.recovery.shifts import atom_norms
from certify.solvers.gridless.descent import MAX_STEPS, refit
from certify.solvers.gridless.fit import Fit
from certify.solvers.gridless.quadratic import DENSE_UNKNOWNS, Quadratic
from certify.solvers.gridless.signal import Samples, Signal

# With no λ given, the search starts from a rough minimiser at no less than this share of λ_max.
FIRST_LAM_SHARE, FIRST_TOL = 0.05, 1e-3
# Its spikes start as one within this many widths.
FIRST_MERGE = 0.7
# Data that no few spikes explain would keep the search going, so its work is rationed. A Newton
# step costs 1, and 1 more for every SPIKES_A_WORK spikes that it moves. A refit costs at least 8.
WORK, WORK_A_SPIKE, SPIKES_A_WORK, LEAST_WORK = 1200, 8, 15, 8
FEW_SPIKES = 30
# A carpet of more than a few spikes imitates a background, and gets only this many steps.
CARPET_STEPS = 16
# A gain below this many σ² is no reason to go on.
LEAST_GAIN = 0.1
# Where only a level is given, it is taken for this many σ.
TYPICAL_THRESHOLD = 4.0
# A move is tried if its forecast comes within this factor of breaking even.
DOUBT = 1.15
# After a batch of moves fails, this many are tried one by one.
SINGLE_TRIES = 3
# Spikes added together to a residual that resembles noise must explain this share of it, and
# their peaks alone the second share.
HIDDEN_SHARE, HIDDEN_PEAK_SHARE = 0.6, 0.3
# A record is short if it pins down at most so many spikes. They are sought while the residual is
# above the first share of the data, and must cut it to the second share of itself.
MOST_MASKED, MASKED_SHARE, UNMASKED_SHARE = 15, 0.15, 0.03
# Each gets this many Newton steps, and a full refit only if they halve the residual.
MASKED_STEPS, MASKED_WORK = 4, 240
# An atom's own error draws spikes of up to this many accuracies, within this many widths.
OWN_ERROR_SHARE, OWN_ERROR_REACH = 10, 3.0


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
        self._work_left: float = WORK

    @property
    def settled(self) -> bool:
        """Whether the search ran out of moves before it ran out of time."""
        return self._work_left > 0

    def run(self, start: Fit) -> Fit:
        """Return the best fit found from `start`, whose strongest spikes come first."""
        self._ration(start)
        room = int(min(len(start), self.evidence.most_spikes))
        fit = self._refit(start if room == len(start) else start.only(np.arange(room)))
        return self._search(fit, self._fewer, self._more, self._hidden)

    def pruned(self, fit: Fit) -> Fit:
        """Return a least-squares `fit` without the spikes that it can do without."""
        self._ration(fit)
        return self._search(fit, self._fewer)

    def _ration(self, start: Fit) -> None:
        self._work_left = WORK + WORK_A_SPIKE * len(start)
        if len(start) > FEW_SPIKES and self.scene.is_carpet(len(start)):
            self._work_left = CARPET_STEPS * (1 + len(start) / SPIKES_A_WORK)

    def _search(self, fit: Fit, *kinds: Callable[[Fit], Iterator[Moves]]) -> Fit:
        """Take the first proposal that lowers the cost, until none does."""
        while self.settled and not self.own_error(fit):
            trials = (self._try(fit, options) for propose in kinds for options in propose(fit))
            better = next((trial for trial in trials if trial is not None), None)
            if better is None:
                break
            fit = better
        return fit

    def own_error(self, fit: Fit) -> float:
        """Return the size of the atoms' own error if faint spikes have begun to fit it, else 0."""
        accuracy, evidence = self.scene.operator.accuracy, self.evidence
        if not (accuracy and evidence.std is None and isinstance(fit.data, Samples) and len(fit)):
            return 0.0
        error = accuracy * float(np.abs(fit.data.values).max())
        faint = np.abs(fit.c) < OWN_ERROR_SHARE * accuracy * np.abs(fit.c).max()
        if not evidence.floor < evidence.noise_std(fit.residual.norm**2, len(fit)) < error:
            return 0.0
        beside = (
            faint.any()
            and self.scene.ruler.nearest(fit.x[faint], fit.x[~faint], 1)[0].min() < OWN_ERROR_REACH
        )
        return error if beside or self.scene.is_swarm(fit.x) else 0.0

    def unmasked(self, fit: Fit) -> Fit:
        """Add spikes, believed or not, and keep them if together they are. Else return `fit`.

        In a short record, spikes that nearly fill it look like noise until the last is found.
        """
        evidence, trial, self._work_left = self.evidence, fit, MASKED_WORK
        most = evidence.most_spikes
        if evidence.std is not None or most > MOST_MASKED or self.scene.is_carpet(most):
            return fit
        if fit.residual.norm <= MASKED_SHARE * fit.data.norm:
            return fit
        for _ in range(int(most) - len(fit)):
            more = moves.insertions(self.scene, trial, 0.0)
            if not len(more.x) or not self.settled:
                break
            before, trial = trial, more.take(np.argsort(more.change)[:1]).applied_to(trial)
            trial, _ = refit(trial, self.scene.region, max_steps=MASKED_STEPS)
            if trial.residual.norm < before.residual.norm / 2 or self.scene.positive:
                trial = self._refit(trial)
            explains = trial.residual.norm < UNMASKED_SHARE * fit.residual.norm
            if explains and self._cost(trial) < self._cost(fit):
                return self.run(trial)
        return fit

    def _cost(self, fit: Fit, others: int = 0) -> float:
        return self.evidence.cost(fit.residual.norm**2, len(fit) + others)

    def _try(self, fit: Fit, options: Moves) -> Fit | None:
        """Return the fit after these moves and a refit, if that lowers the cost.

        Among many spikes, those far from the moves keep still until the trial has succeeded.
        """
        target = self._cost(fit) - LEAST_GAIN * self.evidence.unit(len(fit))
        trial = options.applied_to(fit)
        still = np.zeros(len(trial), bool)
        if len(trial) > FEW_SPIKES:
            still = self.scene.ruler.nearest(trial.x, options.x, 1)[0][:, 0] > 2 * moves.CROWDED
        if still.sum() <= len(trial) / 4:
            trial = self._refit(trial, target)
            return trial if self._cost(trial) < target else None
        x, c = trial.x[still], trial.c[still]
        rest = fit.data.minus(x, trial.amplitudes[still])
        near = self._refit(Fit(rest, trial.x[~still], trial.c[~still]), target, len(x))
        if self._cost(near, len(x)) >= target:
            return None
        return self._refit(Fit(fit.data, np.concatenate([x, near.x]), np.r_[c, near.c]))

    def _refit(self, fit: Fit, target: float = np.inf, others: int = 0) -> Fit:
        """Return the least-squares fit nearby, or give up once its cost will not reach `target`.

        Where amplitudes must be positive, spikes that turn negative are dropped. `others` counts
        the spikes already taken out of the data.
        """
        while True:
            energy = self.evidence.energy_at(target, len(fit) + others)
            work = 1 + len(fit) / SPIKES_A_WORK
            allowed = int(np.clip(self._work_left / work + 1, LEAST_WORK, 2 * MAX_STEPS))
            fit, steps = refit(fit, self.scene.region, energy, allowed)
            self._work_left -= max(steps * work, LEAST_WORK)
            if not self.scene.positive or (fit.c.real > 0).all():
                return fit
            fit = fit.only(fit.c.real > 0)

    def _fewer(self, fit: Fit) -> Iterator[Moves]:
        worth = self.evidence.worth(fit.residual.norm**2, len(fit), -1)
        fewer = moves.removals(self.scene, fit, worth**0.5)
        yield from self._batches(fewer.take(fewer.change < DOUBT * worth), len(fit))

    def _more(self, fit: Fit) -> Iterator[Moves]:
        energy, count = fit.residual.norm**2, len(fit)
        room = self.evidence.most_spikes - count
        worth = self.evidence.worth(energy, count, 1)
        if room < 1 or DOUBT * energy < worth:
            return
        more = moves.insertions(self.scene, fit, worth**0.5)
        least = max(worth / DOUBT, -more.change.min(initial=0) * moves.SIDE_LOBE_SHARE**2)
        yield from self._batches(more.take(-more.change > least), room)

    def _batches(self, options: Moves, room: float) -> Iterator[Moves]:
        """Yield all the moves that don't interfere, then fewer and fewer of the best."""
        if not len(options.x):
            return
        options = options.take(np.argsort(options.change, kind="stable"))
        apart = self.scene.ruler.leaders(options.x, moves.CROWDED) == np.arange(len(options.x))
        batch = options.take(apart & _first_claims(options.removed))
        size = int(min(len(batch.x), room))
        while size > 1:
            yield batch.take(slice(size))
            size //= 4
        singles = options.take(_first_claims(np.sort(options.removed)[:, :1]))
        for i in range(min(SINGLE_TRIES, len(singles.x))):
            yield singles.take(slice(i, i + 1))

    def _hidden(self, fit: Fit) -> Iterator[Moves]:
        """Yield many spikes to add at once, where each passes the others off as noise.

        Of s equal spikes, one explains 1/s of ‖r‖², which is too little once s > n/u².
        """
        evidence, count, energy = self.evidence, len(fit), fit.residual.norm**2
        most = DENSE_UNKNOWNS[0] // (self.scene.operator.dimension + 1 + fit.data.is_complex)
        room = int(min(most, 0.85 * evidence.most_spikes) - count)
        masked = evidence.freedom(count) < 2 * room * evidence.threshold**2
        if evidence.std is not None or room < 2 or not masked or evidence.is_rounding(energy):
            return
        x, values = (part[:room] for part in moves.residual_peaks(self.scene, fit, 0.0, 0.2))
        x, c = np.concatenate([fit.x, x]), np.r_[fit.c, values]
        if len(values) < 2 or np.linalg.norm(values) ** 2 < HIDDEN_PEAK_SHARE * energy:
            return
        # One factorisation gives the linearised fit of the first j peaks, for every j.
        model = Quadratic(fit.residual, x, c, self.scene.region)
        root = np.linalg.cholesky(model.gram + 1e-6 * np.eye(model.pull.size))
        explained = np.cumsum(solve_triangular(root, model.pull.ravel(), lower=True) ** 2)
        shares = explained[model.width - 1 :: model.width] / energy
        left = energy * np.maximum(1 - shares, 1e-9) ** 1.5  # sliding will explain still more
        costs = np.array([evidence.cost(rest, j + 1) for j, rest in enumerate(left)])
        costs[(shares < HIDDEN_SHARE) | (np.arange(len(x)) <= count)] = np.inf
        best = int(np.argmin(costs))
        if costs[best] < self._cost(fit):
            new = slice(count, best + 1)
            yield Moves(0 * left[new], np.zeros((best + 1 - count, 0), int), x[new], c[new])


def _first_claims(removed: Array) -> Array:
    """Say which moves remove no spike that an earlier one names."""
    rows = np.arange(len(removed))[:, None]
    first = np.full(removed.max(initial=0) + 1, len(removed))
    np.minimum.at(first, removed, rows)
    return np.asarray((first[removed] == rows).all(axis=1))


def pruned(scene: Scene, fit: Fit, least: float) -> Fit:
    """Return a least-squares `fit` without the spikes whose loss adds under `least`² to ‖r‖²."""
    evidence = Evidence(TYPICAL_THRESHOLD, math.inf, 1, floor=0.0, std=least / TYPICAL_THRESHOLD)
    return Polish(scene, evidence).pruned(fit)
