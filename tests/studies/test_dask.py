"""A sweep on a real cluster, which this test starts on the loopback address."""

import os
import signal

import numpy as np
import pytest

import certify as ct
from certify.studies import store, sweep

distributed = pytest.importorskip("distributed")


def test_a_killed_worker_changes_nothing(tmp_path, monkeypatch):
    monkeypatch.setattr(sweep, "DESIGN_SHARE", 1)
    operator = ct.GaussianBlur(np.linspace(0, 1, 30), 0.05)
    options = {"separation": np.linspace(0.05, 0.4, 5), "tau": np.linspace(0.5, 1.2, 10)}
    options |= {"noise": 0.5, "trials": 2, "trial_points": 3}
    expected = ct.phase_diagram(operator, **options)

    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        local_directory=tmp_path,
    )
    with cluster, distributed.Client(cluster) as client:
        pids, append, lost = client.run(os.getpid), store.append, []

        def append_and_kill(*arguments):
            append(*arguments)
            if not lost:
                address, tasks = max(client.processing().items(), key=lambda item: len(item[1]))
                os.kill(pids[address], signal.SIGKILL)
                lost.append((pids[address], len(tasks)))

        monkeypatch.setattr(store, "append", append_and_kill)
        path = tmp_path / "sweep.jsonl"
        found = ct.phase_diagram(operator, executor=client.get_executor(), output=path, **options)
        [(victim, tasks_held)] = lost
        assert tasks_held > 0
        with pytest.raises(ProcessLookupError):
            os.kill(victim, 0)
    assert found.to_dict() == expected.to_dict() == ct.PhaseDiagram.load(path).to_dict()
