"""`certify check`."""

import certify as ct
from certify.cli import values
from certify.cli.command import Answer, verb
from certify.cli.operators import OPERATOR
from certify.cli.scene import GRID, NOISE_NORM, RNG, SPIKES, TAU, scene_of
from certify.cli.settings import Problem, Setting
from certify.cli.status import verdict

METHOD = Setting("method", values.word, "NAME", "sr-lasso (default), lasso, cbp, or blasso.")
RIGOROUS = Setting("rigorous", values.switch, "", "Prove the conditions in ball arithmetic.")


@verb({**OPERATOR, **GRID, **SPIKES, "Method": [METHOD, TAU, NOISE_NORM, RIGOROUS, RNG]})
def check(problem: Problem) -> Answer:
    """Say whether spikes can be recovered, at which λ, and under how much noise.

    \b
    certify check --gaussian-kernel 0.07 --grid 0 1.96 29 --positions 0.8575,1.1375 --tau 0.8
    """
    options = problem.given("method", "tau", "noise_norm", "rigorous", "rng")
    report = ct.check(*scene_of(problem), **options)
    return Answer(report, verdict(report.recoverable))
