import json
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import certify as ct
from certify.cli.check import check
from certify.cli.scene import scene_of
from certify.cli.verbs import VERBS

PROBLEM = "gaussian-kernel = 0.07\ngrid = [0, 1.96, 29]\npositions = [0.8575, 1.1375]\ntau = 0.8\n"
FLAGS = "--grid 0 1.96 29 --positions 0.8575,1.1375"


def test_a_file_and_flags_agree_and_flags_win(certify):
    Path("p.toml").write_bytes(PROBLEM.replace("\n", "\r\n").encode("utf-8-sig"))
    for extra, same in {
        "": "--gaussian-kernel 0.07 --tau 0.8",
        "--tau 1.1": "--gaussian-kernel 0.07 --tau 1.1",
        "--cauchy-kernel 0.1": "--cauchy-kernel 0.1 --tau 0.8",
    }.items():
        assert certify(f"check p.toml {extra} --json") == certify(f"check {FLAGS} {same} --json")


def test_a_flag_displaces_what_went_with_the_files_choice(certify):
    Path("p.toml").write_text("laplace = true\nsamples = [0, 1, 5]\npositions = 1\namplitudes = 2")
    Path("s.csv").write_text("position\n0.8575\n1.1375\n")
    run = certify("check p.toml --gaussian-kernel 0.07 --grid 0 1.96 29 --spikes s.csv --json")
    assert run == certify(f"check --gaussian-kernel 0.07 {FLAGS} --json")


def test_paths_are_relative_to_the_file(certify):
    Path("job").mkdir()
    Path("job/s.csv").write_text("position\n0.8575\n1.1375\n")
    text = PROBLEM.replace("positions = [0.8575, 1.1375]", "spikes = 's.csv'\nplot = 'p.png'")
    Path("job/p.toml").write_text(text)
    assert "0.92983526" in certify("check job/p.toml").out
    assert Path("job/p.png").read_bytes().startswith(b"\x89PNG")


def test_complex_amplitudes_as_text_or_pairs(tmp_path):
    (tmp_path / "p.toml").write_text(PROBLEM + "amplitudes = ['1 - 2j', [0.5, 3]]")
    spikes = scene_of(check.problem([str(tmp_path / "p.toml")]))[1]
    np.testing.assert_array_equal(spikes.amplitudes, [1 - 2j, 0.5 + 3j])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PROBLEM + "amplitude = [1, 2]", "did you mean 'amplitudes'?"),
        (PROBLEM + "[problem]\nx = 1", "no table [problem]"),
        (PROBLEM + "gaussian_kernel = 1", "given too"),
        (PROBLEM + "rigorous = 'no'", "true or false"),
        (PROBLEM + "noise-norm = true", "p.toml: noise-norm: expected a finite number"),
        (PROBLEM + "noise-norm = inf", "finite"),
        (PROBLEM + "method = lasso", "line 5"),
        (PROBLEM + 'plot = "C:\\Users\\p.png"', "single quotes"),
        (PROBLEM + "amplitudes = " + "[" * 5000, "too deeply"),
        (PROBLEM + "rng = 0x" + "f" * 5000, "rng"),
        ("[[factor]]\nfourrier = 3", "did you mean 'fourier'?"),
        ("", "say what is measured"),
    ],
    ids=lambda text: text[-20:],
)
def test_a_bad_file_is_refused_with_the_cause(certify, text, cause):
    Path("p.toml").write_text(text)
    certify("check p.toml").refuses(cause)


def toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{toml(k)} = {toml(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(toml, value)) + "]"
    return json.dumps(value, ensure_ascii=False) if isinstance(value, str | bool) else str(value)


KEYS = st.sampled_from([setting.name for setting in check.settings])
LEAVES = st.one_of(
    st.integers(-2, 9),
    st.sampled_from([1e13, 1e308, -1e308, 5e-324, np.nan, 10**30, 0.5]),
    st.booleans(),
    st.dates(),
    st.text("0123,;:()=.-ej x", max_size=7),
    st.text(max_size=4),
)
VALUES = st.recursive(
    LEAVES, lambda v: st.lists(v, max_size=3) | st.dictionaries(KEYS, v, max_size=2), max_leaves=6
)
BASES = [
    {"gaussian_kernel": 1, "grid": [0, 9, 10], "positions": [2, 6]},
    {"gaussian_blur": 1, "samples": [0, 9, 10], "grid": [0, 9, 10], "positions": [[2, 6]]},
    {"factor": [{"fourier": 2}, {"lines": True, "count": 4}], "positions": [0.5, 0.1]},
    {
        "positions": 1,
        "sample_points": [1, 2],
        "atoms": "exp(-t*x)",
        "extent": [0, 1],
        "period": "none",
    },
]


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("fuzz") / "p.toml"


@settings(max_examples=300)
@given(st.sampled_from(BASES), st.data())
def test_any_value_builds_a_scene_or_is_refused(file, base, data):
    keys = KEYS | st.sampled_from(list(base))
    stated = base | data.draw(st.dictionaries(keys, VALUES, min_size=1, max_size=2))
    file.write_text("\n".join(f"{key} = {toml(value)}" for key, value in stated.items()), "utf-8")
    with suppress(ct.InputError):
        operator, spikes, _ = scene_of(check.problem([str(file)]))
        assert isinstance(operator, ct.Operator)
        assert np.isfinite(spikes.positions).all()


@settings(max_examples=300)
@given(st.sampled_from([(v, s.name) for v in VERBS for s in v.settings]), VALUES)
def test_any_key_of_any_command_is_read_or_refused(file, key, value):
    command, name = key
    file.write_text(f"{name} = {toml(value)}", "utf-8")
    with suppress(ct.InputError):
        assert list(command.problem([str(file)]).settings) == [name]


@settings(max_examples=100)
@given(st.integers(0, len(PROBLEM)), st.binary(max_size=4), st.integers(0, 3))
def test_damaged_text_is_read_or_refused(file, at, junk, cut):
    file.write_bytes(PROBLEM[:at].encode() + junk + PROBLEM[at + cut :].encode())
    with suppress(ct.InputError):
        assert set(check.problem([str(file)]).settings) <= {s.name for s in check.settings}


@pytest.mark.parametrize("command", VERBS, ids=lambda command: command.name)
def test_help_lists_each_key_once(certify, command):
    lines = certify(f"{command.name} --help").out.splitlines()
    flags = [line.split()[0] for line in lines if line.startswith("  --")]
    assert len(flags) == len(set(flags)) == len(command.settings)
    assert {"--json", "--plot"} <= set(flags)
