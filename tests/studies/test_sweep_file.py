import json
from pathlib import Path

import numpy as np
import pytest

import certify as ct
from certify.studies import sweep

STORED = Path(__file__).parent / "sweep-version-1.jsonl"
SAMPLES = np.linspace(0, 1, 20)


@pytest.fixture(autouse=True)
def one_design_a_chunk(monkeypatch):
    monkeypatch.setattr(sweep, "DESIGN_SHARE", 1)


@pytest.fixture
def computed(monkeypatch):
    """The chunks that are computed from now on."""
    chunks, compute = [], sweep.Sweep.compute
    monkeypatch.setattr(
        sweep.Sweep, "compute", lambda self, p: chunks.append(p) or compute(self, p)
    )
    return chunks


def run(output, samples=SAMPLES, **changes):
    options = {"tau": [0.7, 0.8, 0.9, 1.0], "shift": [0, 0.3], "method": "sr-lasso"} | changes
    return ct.phase_diagram(
        ct.GaussianBlur(samples, 0.1), ct.Grid(0, 1, 12), output=output, **options
    )


def test_an_interrupted_sweep_computes_only_the_rest(tmp_path, monkeypatch, computed):
    path, expected = tmp_path / "sweep.jsonl", run(None, trials=2).to_dict()
    compute = sweep.Sweep.compute

    def interrupted(self, points):
        if len(computed) == 4 + 3:
            raise KeyboardInterrupt
        return compute(self, points)

    with monkeypatch.context() as patch:
        patch.setattr(sweep.Sweep, "compute", interrupted)
        with pytest.raises(KeyboardInterrupt):
            run(path, trials=2)
    assert ct.PhaseDiagram.load(path).verdict[:, -1].tolist() == ["pending"] * 2
    computed.clear()
    assert run(path, trials=2).to_dict() == expected == ct.PhaseDiagram.load(path).to_dict()
    assert len(computed) == 1


def test_a_kill_at_any_byte_loses_no_finished_chunk(tmp_path, computed):
    path = tmp_path / "sweep.jsonl"
    expected, whole = run(path).to_dict(), path.read_bytes()
    for length in range(whole.index(b"\n"), len(whole), 7):
        path.write_bytes(whole[:length])
        complete = whole[: length + 1].count(b"\n") - 1
        assert ct.PhaseDiagram.load(path).done.sum() == 2 * complete
    path.write_bytes(whole[:-20])
    computed.clear()
    assert run(path).to_dict() == run(path).to_dict() == expected
    assert len(computed) == 1


@pytest.mark.parametrize(
    ("changes", "part"),
    [
        ({"samples": np.where(np.arange(20) == 9, 0.47, SAMPLES)}, "operator"),
        ({"shift": [0, 0.31]}, "axes"),
        ({"noise": 0.1}, "fixed"),
        ({"amplitudes": [1, 2]}, "pattern"),
        ({"windows": False}, "windows"),
    ],
)
def test_another_problems_file_is_left_alone(tmp_path, changes, part):
    path = tmp_path / "sweep.jsonl"
    run(path)
    before = path.read_bytes()
    with pytest.raises(ct.InputError, match=f"another {part}"):
        run(path, **changes)
    assert path.read_bytes() == before


HEADER, CHUNK = STORED.read_bytes().splitlines(keepends=True)[:2]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"x,y\n1,2\n", "not the file of a sweep"),
        (b"\x80\x04K\x01.", "not the file of a sweep"),
        (HEADER.replace(b'"version":1', b'"version":2'), "format version 2"),
        (HEADER[:60], "cannot read"),
        (HEADER.replace(b'"axes"', b'"axis"'), "damaged"),
        (HEADER + b"[1]\n", "damaged"),
        (HEADER + CHUNK.replace(b'"points":[0', b'"points":[99'), "outside"),
    ],
)
def test_other_files_are_refused_and_kept(tmp_path, content, cause):
    path = tmp_path / "sweep.jsonl"
    path.write_bytes(content)
    for action in (run, ct.PhaseDiagram.load):
        with pytest.raises(ct.InputError, match=cause):
            action(path)
    assert path.read_bytes() == content


def test_a_file_that_another_json_tool_rewrote_still_opens(tmp_path):
    lines = (json.loads(line) for line in STORED.read_bytes().splitlines())
    path = tmp_path / "sweep.jsonl"
    text = "\r\n".join(json.dumps(dict(reversed(line.items()))) for line in lines)
    path.write_text(text, "utf-8-sig")
    assert ct.PhaseDiagram.load(path).to_dict() == ct.PhaseDiagram.load(STORED).to_dict()


def test_paths_that_cannot_be_files(tmp_path):
    for output in (tmp_path, tmp_path / "absent" / "sweep.jsonl", 3):
        with pytest.raises(ct.InputError, match=r"regular file|cannot write|path of a file"):
            run(output)


def test_a_file_of_version_1_still_opens():
    # Figure 5's setting, stopped after τ = 0.8. Never write this file again.
    assert json.loads(HEADER)["version"] == 1
    stored = ct.PhaseDiagram.load(STORED)
    assert stored.axes["tau"].tolist() == [0.6, 0.8, 1.0]
    np.testing.assert_allclose(
        stored.ic_value[:, 0], [1.008171181125386, 0.9298352617807925, np.nan]
    )
    assert stored.ic_verdict[:, 0].tolist() == ["no", "yes", "pending"]
    assert stored.verdict[1].tolist() == ["yes", "unguaranteed"]
    assert stored.successes[1, 0] == stored.trials[1, 0] == 5
    assert "Only 4 are computed" in repr(stored)


def test_a_file_with_sorted_keys_is_the_same_sweep(tmp_path):
    path, options = tmp_path / "sweep.jsonl", {"tau": [0.7, 0.9], "ratio": [0.5, 1, 2]}
    found = ct.phase_diagram(ct.GaussianKernel(1), output=path, **options)
    lines = [json.dumps(json.loads(line), sort_keys=True) for line in path.read_text().splitlines()]
    path.write_text("\n".join(lines))
    loaded = ct.PhaseDiagram.load(path)
    assert list(loaded.axes) == ["tau", "ratio"]
    assert loaded.to_dict() == found.to_dict()
