import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import certify as ct

MAIN = "check --gaussian-kernel 0.07 --grid 0 1.96 29 --positions 0.8575,1.1375 --tau 0.8"
EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
T = np.linspace(0, 1, 20)


def test_the_main_job_in_a_real_process_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "certify", *MAIN.split()]
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = subprocess.run(command, capture_output=True, text=True, env=ascii_only)
    assert done.returncode == 0
    assert done.stdout.startswith("Recoverable.")
    assert "0.92983526" in done.stdout
    loaded = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"sympy", "matplotlib", "flint", "pandas", "rich", "tifffile"}


def test_a_closed_pipe_keeps_the_verdict():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "certify", *MAIN.split()]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (0, b"")


def test_json_has_the_fields_nested(certify):
    run = certify(f"{MAIN} --json --rigorous --plot report.svg")
    assert (run.status, run.err) == (0, "")
    assert run.json["recoverable"] is run.json["ic"]["proved"] is True
    assert run.json["ic"]["value"] == pytest.approx(0.92983526, abs=1e-8)
    assert run.json["windows"] == [pytest.approx([0.13931742, 0.98862492], abs=1e-8)]
    assert "<svg" in Path("report.svg").read_text()


def test_the_exit_status_is_the_verdict(certify):
    shared = certify("check --gaussian-kernel 1 --grid 0 9 10 --positions 4,4.1 --json")
    assert (shared.status, shared.json["recoverable"]) == (1, False)
    report = certify(f"{MAIN} --json").json
    between = (report["noise_radius"] + report["breaking_noise"]) / 2
    undecided = certify(f"{MAIN} --json --noise-norm {between}")
    assert (undecided.status, undecided.json["recoverable"]) == (3, None)


LINE, CIRCLE = ct.Grid(0, 1, 11), ct.Grid(0, 1, 12, periodic=True)
PAIR = "--grid 0 1 11 --positions 0.21,0.69", ct.Spikes([0.21, 0.69]), LINE
ROUND = "--grid 0 1 12 --periodic --positions .26,.99", ct.Spikes([0.26, 0.99]), CIRCLE
PLANE = (
    "--grid 0,0 1,1 6,7 --positions '(0.21, 0.17), (0.8, 0.66)'",
    ct.Spikes([[0.21, 0.17], [0.8, 0.66]]),
    ct.Grid(0, 1, (6, 7)),
)
OPERATORS = [
    ("--cauchy-kernel 0.1", lambda: ct.CauchyKernel(0.1), PAIR),
    ("--sinc-kernel 4", lambda: ct.SincKernel(4), PAIR),
    ("--dirichlet-kernel 4", lambda: ct.DirichletKernel(4), ROUND),
    ("--fejer-kernel 4", lambda: ct.FejerKernel(4), ROUND),
    ("--squared-fejer-kernel 6", lambda: ct.SquaredFejerKernel(6), ROUND),
    (
        "--kernel 'exp(c*cos(2*pi*x))' --parameters c=3 --period 1",
        lambda: ct.Kernel("exp(3*cos(2*pi*x))", period=1),
        ROUND,
    ),
    ("--fourier 4", lambda: ct.Fourier(4), ROUND),
    ("--frequencies -2:5:8", lambda: ct.Fourier(frequencies=range(-2, 6)), ROUND),
    ("--gaussian-blur 0.1 --samples 0 1 20", lambda: ct.GaussianBlur(T, 0.1), PAIR),
    ("--laplace --sample-points t.csv", lambda: ct.Laplace(20 * T), PAIR),
    (
        "--atoms '1/(1+(t-u)^2/w)' --variables u --parameters w=0.01 --samples 0 1 20",
        lambda: ct.Atoms("1/(1+100*(t-x)^2)", T),
        PAIR,
    ),
    (
        "--psf bead.npy --spacing 0.1 --shape 11",
        lambda: ct.MeasuredPSF(np.load("bead.npy"), 0.1, shape=11),
        PAIR,
    ),
    ("--lines --count 9 --rate 2 --sign -1", lambda: ct.Lines(9, 2, sign=-1), PAIR),
    ("--damped-lines --count 16 --rate 2", lambda: ct.DampedLines(16, 2), PLANE),
    ("--gaussian-kernel 0.2", lambda: ct.Product(*[ct.GaussianKernel(0.2)] * 2), PLANE),
    (
        "--gaussian-blur 0.1,0.2 --samples 0 1 20",
        lambda: ct.Product(ct.GaussianBlur(T, 0.1), ct.GaussianBlur(T, 0.2)),
        PLANE,
    ),
    (
        "--factor '--gaussian-kernel 0.2' --factor '--gaussian-blur 0.1 --samples 0 1 20'",
        lambda: ct.Product(ct.GaussianKernel(0.2), ct.GaussianBlur(T, 0.1)),
        PLANE,
    ),
]


@pytest.mark.parametrize(("flags", "build", "scene"), OPERATORS, ids=[o[0] for o in OPERATORS])
def test_flags_build_the_operator_that_python_does(certify, flags, build, scene):
    np.savetxt("t.csv", 20 * T)
    np.save("bead.npy", np.exp(-(np.arange(-12, 13) ** 2) / 4))
    found = certify(f"check {flags} {scene[0]} --json").json
    report = ct.check(build(), *scene[1:])
    assert found["ic"]["value"] == pytest.approx(report.ic.value, rel=1e-9)
    assert found["lam_max"] == pytest.approx(report.lam_max, rel=1e-9)


def test_negative_and_complex_numbers_in_flags(certify):
    line = "check --gaussian-kernel 1 --grid -10 16 27 --positions -0.8,2 --json --amplitudes"
    for text, amplitudes in {"-1,1": [-1, 1], "-1e-1+2i,-3j": [-0.1 + 2j, -3j]}.items():
        spikes = ct.Spikes([-0.8, 2], amplitudes)
        report = ct.check(ct.GaussianKernel(1), spikes, ct.Grid(-10, 16, 27))
        assert certify(f"{line} {text}").json == json.loads(json.dumps(report.to_dict()))


def test_only_the_periodic_axis_of_a_product_wraps(certify):
    factors = "--factor '--fourier 3' --factor '--gaussian-kernel 0.2'"
    run = certify(f"check {factors} --grid 0 1 8 --periodic --positions 0.26,0.43")
    assert "periodic=(True, False)" in " ".join(run.out.split())


def test_off_the_grid(certify):
    run = certify("check --fourier 10 --positions 0.2,0.5 --method blasso --json")
    assert (run.status, run.json["recoverable"]) == (0, True)


@pytest.mark.parametrize("example", sorted(EXAMPLES.glob("*.toml")), ids=lambda path: path.name)
def test_the_examples_run_as_their_comments_say(certify, example):
    line = example.read_text().splitlines()[1].removeprefix("#   certify ")
    run = certify(line.replace("examples/", f"'{EXAMPLES}'/"))
    assert (run.status, run.err) == (0, "")


GAUSSIAN = "check --gaussian-kernel 1 --grid 0 9 10"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("chekc", "No such command"),
        (f"{MAIN} --nosie-norm 1", "--noise-norm"),
        (f"{MAIN} --plot", "requires an argument"),
        (f"{MAIN} --tau 1", "given twice"),
        (f"{MAIN} --fourier 3", "keep one"),
        (f"{MAIN} --period 1", "--period does not go with --gaussian-kernel"),
        (f"{MAIN} --method lass", "must be one of"),
        (f"{MAIN} --decimal dot", "point, comma"),
        (f"{MAIN} --amplitudes 1", "2 amplitudes"),
        (f"{MAIN} --amplitudes 1,-1 --method cbp", "positive"),
        (f"{MAIN} --plot report.txt", "a plot ends in"),
        ("check --grid 0 1 5 --positions 0.5", "say what is measured"),
        (GAUSSIAN, "give the spikes"),
        (f"{GAUSSIAN} --positions 1 2", "unexpected argument '2'"),
        (f"{GAUSSIAN} --positions 1,nan", "finite"),
        (f"{GAUSSIAN} --positions ''", "--positions"),
        (f"{GAUSSIAN} --positions '1,2;3'", "same number of coordinates"),
        (f"{GAUSSIAN} --positions 40", "outside"),
        (f"{GAUSSIAN} --positions 4 --tau -1", "tau"),
        (f"{GAUSSIAN} --positions 4 --tau 0,8", "tau"),
        (f"{GAUSSIAN} --spikes absent.csv", "cannot read absent.csv"),
        ("check --gaussian-kernel 1 --grid 0 1 --positions 0.5", "--grid"),
        ("check --gaussian-kernel 1 --grid 0 1 1e13 --positions 0.5", "count"),
        ("check --laplace --samples 0 1 1e13 --grid 0 1 5 --positions 0.5", "count of samples"),
        ("check --laplace --grid 0 1 5 --positions 0.5", "--samples"),
        ("check --kernel 9**9**9**9 --grid 0 1 5 --positions 0.5", "exponent"),
        ("check --factor '--fourer 3' --grid 0 1 5 --positions 0.5", "--fourier"),
    ],
)
def test_bad_input_is_one_line_that_names_the_cause(certify, line, cause):
    certify(line).refuses(cause)


def test_warnings_on_the_way_to_an_error_are_not_shown(certify, monkeypatch, recwarn):
    def check(*_, **__):
        warnings.warn("overflow", RuntimeWarning, stacklevel=1)
        raise ct.InputError("the cause")

    monkeypatch.setattr(ct, "check", check)
    certify(MAIN).refuses("the cause")


def test_a_fault_of_our_own_is_not_a_no(certify, monkeypatch):
    monkeypatch.setattr(ct, "check", lambda *_, **__: 1 / 0)
    run = certify(MAIN)
    assert (run.status, run.out) == (3, "")
    assert run.err.startswith("certify: internal error")


def test_a_file_never_sets_the_dimension(certify):
    # Columns x,y may as well be a position and an amplitude.
    ct.write_table("spikes.csv", {"x": [3.1, 8], "y": [3.2, 8.1]})
    command = "check --gaussian-kernel 1 --json --spikes spikes.csv --grid"
    certify(f"{command} 0 11 12").refuses("for each axis")
    listed = certify("check --gaussian-kernel 1 --json --grid 0 11 12 --positions '3.1,3.2;8,8.1'")
    assert certify(f"{command} 0 11 12,12").json == listed.json
