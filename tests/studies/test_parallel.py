import math
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy.stats import binomtest
from threadpoolctl import threadpool_info, threadpool_limits

import certify as ct
from certify.studies import parallel
from certify.studies.statistics import binomial_interval

# No `if __name__ == "__main__"`: workers must not run it again.
UNGUARDED = """
import os, signal, sys, time
from threadpoolctl import threadpool_info
from certify.studies import parallel, workers
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits "ignore"
parallel.LONG_JOB_SECONDS = 0
workers.cores = lambda: 2
print("started", flush=True)

def work(task):
    import numpy
    time.sleep(float(sys.argv[1]) * (task > 2))
    return task, os.getpid(), max(pool["num_threads"] for pool in threadpool_info())

def show(index, answer):
    print(*answer, flush=True)

try:
    parallel.map_chunks(work, range(8), on_done=show)
except KeyboardInterrupt:
    print("interrupted")
"""


def start_script(tmp_path, seconds):
    script = tmp_path / "script.py"
    script.write_text(UNGUARDED)
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "2"}
    command = [sys.executable, script, str(seconds)]
    return subprocess.Popen(command, env=environment, start_new_session=True, **pipes)


def test_a_long_job_moves_to_workers_from_a_script_with_no_guard(tmp_path):
    with start_script(tmp_path, 0) as process:
        out, errors = process.communicate(timeout=120)
    assert (errors, out.count("started")) == ("", 1)
    tasks, pids, threads = np.loadtxt(out.splitlines()[1:], int).T
    assert sorted(tasks) == list(range(8))
    assert pids[0] == process.pid
    assert process.pid not in pids[1:]
    assert set(threads[1:]) == {1}


def test_ctrl_c_stops_the_workers_quietly(tmp_path):
    with start_script(tmp_path, 600) as process:
        lines = [process.stdout.readline() for _ in range(4)]  # the rest are asleep
        process.send_signal(signal.SIGINT)
        out, errors = process.communicate(timeout=120)
    assert (out.splitlines()[-1], errors) == ("interrupted", "")
    with pytest.raises(ProcessLookupError):
        os.kill(int(lines[-1].split()[1]), 0)


def test_workers_do_not_outlive_a_killed_parent(tmp_path):
    with start_script(tmp_path, 600) as process:
        lines = [process.stdout.readline() for _ in range(4)]
        process.kill()
        process.communicate(timeout=120)  # the pipes stay open as long as any worker lives
    assert int(lines[-1].split()[1]) != process.pid


def test_answers_keep_their_order_and_few_tasks_are_in_flight(monkeypatch):
    monkeypatch.setattr(parallel, "MAX_IN_FLIGHT", 3)
    finished, ahead = [], []

    class Counting(ThreadPoolExecutor):
        def submit(self, *arguments):
            ahead.append(len(ahead) + 1 - len(finished))
            return super().submit(*arguments)

    with Counting(4) as pool:
        answers = parallel.map_chunks(
            math.factorial, range(20), executor=pool, on_done=lambda i, _: finished.append(i)
        )
    assert answers == [math.factorial(n) for n in range(20)]
    assert max(ahead) == 3


def test_chunks_that_finished_before_an_error_are_handed_over():
    seen, third_begun = {}, threading.Event()

    def work(task):
        if task == 0:
            third_begun.wait(60)
            raise ZeroDivisionError
        if task == 2:
            third_begun.set()
        return task

    with ThreadPoolExecutor(2) as pool, pytest.raises(ZeroDivisionError):
        parallel.map_chunks(work, range(3), executor=pool, on_done=seen.__setitem__)
    assert seen[1] == 1


def test_blas_has_one_thread_inside_and_its_own_number_afterwards():
    def threads(_=None):
        return {pool["num_threads"] for pool in threadpool_info()}

    with threadpool_limits(2), ThreadPoolExecutor(3) as pool:
        before = threads()
        for executor in (None, pool):
            assert parallel.map_chunks(threads, range(6), executor=executor) == [{1}] * 6
            assert threads() == before


def test_progress_goes_to_stderr_and_not_into_a_pipe_unasked(capfd, monkeypatch):
    monkeypatch.setattr("certify.display.QUIET_SECONDS", -1)
    for name in ("FORCE_COLOR", "TTY_COMPATIBLE"):
        monkeypatch.delenv(name, raising=False)
    parallel.map_chunks(abs, range(3))
    assert capfd.readouterr() == ("", "")
    parallel.map_chunks(abs, range(3), progress=True, label="Counting")
    out, errors = capfd.readouterr()
    assert (out, "Counting" in errors, "100%" in errors) == ("", True, True)


def test_only_an_executor_is_taken():
    with pytest.raises(ct.InputError, match="get_executor"):
        parallel.map_chunks(abs, [1], executor=4)


@pytest.mark.parametrize(("hits", "trials"), [(0, 7), (7, 7), (1, 1), (3, 10), (999, 1000)])
def test_the_interval_is_clopper_and_pearsons(hits, trials):
    expected = binomtest(hits, trials).proportion_ci(method="exact")
    assert binomial_interval(hits, trials) == pytest.approx(tuple(expected), abs=1e-9)


def test_no_trials_say_nothing():
    assert binomial_interval(0, 0) == (0, 1)
