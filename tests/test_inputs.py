"""Every argument of a verb refuses what can mean nothing there."""

import inspect

import numpy as np
import pytest

import certify as ct

KERNEL, GRID, SPIKES = ct.GaussianKernel(1), ct.Grid(0, 9, 10), ct.Spikes([2.1, 6.1])
BLUR = ct.GaussianBlur(np.arange(10), 1)
CALLS = [
    (ct.Spikes, ([1, 2],), {}),
    (ct.Grid, (0, 1, 5), {}),
    (ct.GaussianBlur, ([1, 2], 1), {}),
    (ct.check, (KERNEL, SPIKES, GRID), {}),
    (ct.check_group_lasso, (np.eye(4), [1, 1, 0, 0], 2), {}),
    (ct.group_lasso, (np.eye(4), np.ones(4), 0.1, 2), {}),
    (ct.recover, (BLUR, BLUR.measure(SPIKES), GRID), {}),
    (ct.line_spectrum, (np.exp(1j * np.arange(16)),), {}),
    (ct.match, (SPIKES, SPIKES, 0.5), {}),
    (ct.check_many, (KERNEL, [[2.1, 6.1]], None, GRID), {}),
    (ct.phase_diagram, (KERNEL, GRID), {"separation": [4]}),
    (ct.resolution_limit, (KERNEL, GRID), {"max_separation": 1}),
    (ct.tune, (KERNEL, GRID), {"samples": 1}),
    (ct.resolve, (1.2, 4, 500), {"trials": 1}),
    (ct.compare, (KERNEL, SPIKES, GRID), {}),
    (ct.read_data, ("s.csv",), {}),
    (ct.read_spikes, ("s.csv",), {}),
    (ct.write_table, ("t.csv", {"n": [1]}), {}),
]
NONSENSE = [np.nan, -np.inf, "no\0", object(), [[1], [1, np.nan]]]


@pytest.mark.parametrize(
    ("verb", "arguments", "options"), CALLS, ids=[c[0].__name__ for c in CALLS]
)
def test_nonsense_is_refused_in_one_line(verb, arguments, options, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ct.write_spikes("s.csv", SPIKES)
    signature = inspect.signature(verb)
    good = signature.bind(*arguments, **options).arguments
    for name in signature.parameters:
        for value in NONSENSE:
            with pytest.raises(ct.InputError, match=r"\A.{1,300}\Z"):
                verb(**good | {name: value})


@pytest.mark.parametrize("size", [1e308, 5e-324])
def test_a_size_that_would_overflow_is_refused(size):
    with pytest.raises(ct.InputError, match="lam must be from"):
        ct.group_lasso(np.eye(2), [1, 1], size, 1)


def test_axes_must_be_axes():
    with pytest.raises(ct.InputError, match="Axes"):
        KERNEL.plot(np.zeros(2))
