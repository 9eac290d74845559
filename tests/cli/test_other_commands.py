import csv
import os
import socket
from pathlib import Path

import numpy as np
import pytest
import sympy
import tifffile

import certify as ct
from certify.cli import command, studies
from certify.files.spikes import read_spikes

BLURRED = ct.Spikes([12.3, 30.6], [2, -1])


@pytest.fixture
def signal(certify):
    np.savetxt("y.csv", ct.GaussianBlur(np.arange(48), 2).measure(BLURRED))
    return "recover y.csv --gaussian-blur 2"


def rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def assert_same(found, spikes, atol=1e-6):
    np.testing.assert_allclose(found.positions, spikes.positions, atol=atol)
    np.testing.assert_allclose(found.amplitudes, spikes.amplitudes, atol=atol)


def test_kernel_prints_formulas(certify):
    found = certify("kernel --gaussian-kernel 1 --json --plot k.pdf").json
    closed_form = sympy.sympify("(1 + tau**2*x**2)*exp(-x**2)")
    assert sympy.simplify(sympy.sympify(found["formulas"]["K0"]) - closed_form) == 0
    assert found["tau_range"] == pytest.approx([3**-0.5, 1])
    assert r"\tau^{2}" in certify("kernel --gaussian-kernel 1 --latex").out


def test_constants_proves_lemma_5_and_can_fail(certify):
    run = certify("constants")
    assert run.status == 0
    assert run.out.startswith("Lemma 5 is proved")
    assert "paper: 0.9962; sharp: [0.99618499" in run.out
    assert "paper: 0.8854; sharp: [0.88534798" in run.out
    refuted = certify("constants --gamma 0.1 --json")
    assert (refuted.status, refuted.json["holds"]) == (1, False)


def test_recover_writes_spikes_that_check_reads(certify, signal):
    run = certify(f"{signal} --output s.csv --json --plot r.png")
    assert (run.status, run.json["converged"]) == (0, True)
    assert_same(read_spikes("s.csv"), BLURRED)
    assert read_spikes("s.csv").positions.tolist() == run.json["spikes"]["positions"]
    assert (
        certify("check --gaussian-blur 2 --samples 0 47 48 --grid 0 46 24 --spikes s.csv").status
        == 0
    )


def test_recover_from_columns_of_t_and_y(certify):
    t = np.linspace(5, 40, 60)
    y = ct.GaussianBlur(t, 2).measure(BLURRED)
    np.savetxt("y.csv", np.c_[t, y], delimiter=",", header="t,y", comments="")
    certify("recover y.csv --gaussian-blur 2").refuses("--sample-column")
    certify("recover y.csv --gaussian-kernel 2").refuses("no samples")
    assert certify("recover y.csv --gaussian-blur 2 --sample-column t --output s.csv").status == 0
    assert_same(read_spikes("s.csv"), BLURRED)


@pytest.mark.parametrize("method", ["sr-lasso", "blasso", "bme"])
def test_recover_complex_data_from_two_columns(certify, method):
    spikes = ct.Spikes([0.2, 0.63], [1 + 1j, -2j])
    y = ct.Fourier(12).measure(spikes)
    np.savetxt("y.txt", np.c_[y.real, y.imag])
    assert certify(f"recover y.txt --fourier 12 --method {method} --output s.tsv").status == 0
    assert_same(read_spikes("s.tsv"), spikes, atol=1e-4)


def test_recover_an_image(certify):
    spikes = ct.Spikes([[5.2, 14.4]], [3])
    blurs = (ct.GaussianBlur(np.arange(n), 1.5) for n in (12, 20))
    np.save("y.npy", ct.Product(*blurs).measure(spikes))
    assert certify("recover y.npy --gaussian-blur 1.5 --output s.csv").status == 0
    assert_same(read_spikes("s.csv"), spikes)


def test_spectrum(certify):
    t = np.arange(128) / 1000
    noise = 0.01 * np.random.default_rng(0).normal(size=(128, 2))
    y = 2 * np.exp((2j * np.pi * -130 - 20) * t)
    np.savetxt("fid.txt", np.c_[y.real, y.imag] + noise)
    assert certify("spectrum fid.txt --rate 1000 --output lines.csv --plot s.png").status == 0
    assert_same(read_spikes("lines.csv"), ct.Spikes([[-130, 20]], [2]), atol=0.1)


def test_localize_writes_thunderstorm_columns_that_read_back(certify):
    row, column = np.indices((24, 32))
    spot = 3000 / (2 * np.pi * 1.2**2) * np.exp(-((row - 8.3) ** 2 + (column - 20.6) ** 2) / 2.88)
    tifffile.imwrite("f.tif", np.random.default_rng(0).poisson(spot + 20).astype(">u2"))
    assert certify("localize f.tif --psf 1.2 --output px.csv --plot f.png").status == 0
    line = "localize f.tif --sigma 1.2 --gain 1 --region 2:20,10:30 --pixel-size 100"
    assert certify(f"{line} --output nm.csv").status == 0
    (found,) = rows("nm.csv")
    assert [float(found[n]) for n in ("x [nm]", "y [nm]")] == pytest.approx([2110, 880], abs=10)
    for spikes in (read_spikes("px.csv"), read_spikes("nm.csv", pixel_size=100)):
        np.testing.assert_allclose(spikes.positions, [[8.3, 20.6]], atol=0.1)


def test_an_unconverged_solver_exits_3_and_warns_in_a_line(certify, signal, recwarn):
    run = certify(f"{signal} --lam 1e-3 --tol 1e-300 --json")
    assert (run.status, run.json["converged"]) == (3, False)
    assert run.err.startswith("certify: warning: ")


@pytest.mark.parametrize("method", ["sr-lasso", "cblasso"])
@pytest.mark.parametrize(
    ("positions", "sigma", "slope", "std", "status"),
    [
        (40 + 4.0 * np.arange(8), 2, 0, 0, 0),
        (40 + 3.2 * np.arange(4), 2, 0, 1e-3, 0),
        ([20, 50, 70, 100], 1.6, 0, 0.01, 3),
        ([20, 50, 70, 100], 2, 0.03, 0.01, 3),
        ([20, 50, 70, 100], 2, 0.3, 0.01, 3),
    ],
    ids=["noiseless cluster", "noisy cluster", "wrong kernel", "faint slope", "slope"],
)
def test_an_imitation_exits_3_and_a_true_cluster_0(
    certify, positions, sigma, slope, std, status, method
):
    y = ct.GaussianBlur(np.arange(120), sigma).measure(ct.Spikes(positions))
    np.save("y.npy", y + np.linspace(0, slope, 120) + np.random.default_rng(0).normal(0, std, 120))
    run = certify(f"recover y.npy --gaussian-blur 2 --method {method} --json --output s.csv")
    assert run.json["misfit"]
    assert run.status == status
    assert (len(read_spikes("s.csv")) == len(positions)) == (status == 0)


def test_output_is_never_an_input(certify, signal):
    before = Path("y.csv").read_bytes()
    os.symlink("y.csv", "soft.csv")
    os.link("y.csv", "hard.csv")
    for name in ("y.csv", "./y.csv", "soft.csv", "hard.csv"):
        certify(f"{signal} --output {name}").refuses("same file")
    nested = "--factor '--gaussian-blur 2 --sample-points t.csv'"
    certify(f"recover y.csv {nested} --output t.csv").refuses("same file")
    assert Path("y.csv").read_bytes() == before


def test_a_bad_output_is_refused_before_the_work(certify, signal, monkeypatch):
    monkeypatch.setattr(ct, "recover", pytest.fail)
    Path("folder.csv").mkdir()
    certify(f"{signal} --output absent/s.csv").refuses("no folder")
    certify(f"{signal} --output folder.csv").refuses("a folder")
    certify(f"{signal} --output s.npy").refuses("a table ends in")
    certify(f"{signal} --output s.csv --plot s.csv").refuses("same file")


@pytest.mark.parametrize(("owner", "step"), [(os, "fsync"), (command, "_picture")])
def test_ctrl_c_leaves_the_old_files_and_no_other(certify, signal, monkeypatch, owner, step):
    def interrupt(*_):
        raise KeyboardInterrupt

    Path("s.csv").write_text("old")
    monkeypatch.setattr(owner, step, interrupt)
    run = certify(f"{signal} --output s.csv --plot r.png")
    assert (run.status, run.out, run.err) == (130, "", "certify: interrupted\n")
    assert sorted(os.listdir()) == ["s.csv", "y.csv"]
    assert Path("s.csv").read_text() == "old"


FIGURE_5 = "--gaussian-kernel 0.07 --grid 0 1.96 29 --positions 0.8575,1.1375"
SWEEP = f"sweep {FIGURE_5} --tau 0.6,0.62,1.2,1.22 --no-windows --json"


def test_sweep_finds_the_known_boundary_and_resumes(certify):
    run = certify(f"{SWEEP} --resume kept.jsonl --output map.csv --plot map.png --progress")
    assert run.json["ic_holds"] == [False, True, True, False]
    assert [row["ic_holds"] for row in rows("map.csv")] == ["no", "yes", "yes", "no"]
    kept = Path("kept.jsonl").read_bytes()
    assert certify(f"{SWEEP} --resume kept.jsonl").json == run.json
    assert Path("kept.jsonl").read_bytes() == kept


def test_sweep_on_a_dask_cluster(certify):
    distributed = pytest.importorskip("distributed")
    options = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": None}
    with distributed.LocalCluster(n_workers=1, processes=False, **options) as cluster:
        run = certify(f"{SWEEP} --scheduler {cluster.scheduler_address}")
        assert cluster.scheduler.n_tasks > 0
    assert run.json == certify(SWEEP).json


def test_a_scheduler_that_does_not_answer_is_one_line(certify, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(studies, "CONNECT_SECONDS", 0.2)
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        address = "tcp://{}:{}".format(*own.getsockname())
        certify(f"{SWEEP} --scheduler {address}").refuses(f"cannot reach the scheduler {address}")
        own.listen()  # now it accepts, and stays silent
        certify(f"{SWEEP} --scheduler {address}").refuses(f"cannot reach the scheduler {address}")


def test_limit_passes_its_settings_on(certify):
    line = "limit --gaussian-kernel 1 --tau 0.8 --amplitudes 1,-1 --max-separation 4 --json"
    run = certify(f"{line} --noise 0.02 --output scans.csv")
    found = ct.resolution_limit(
        ct.GaussianKernel(1), tau=0.8, amplitudes=[1, -1], max_separation=4, noise=0.02
    )
    assert (run.status, run.json["separation"]) == (0, found.separation)
    assert {row["scan"] for row in rows("scans.csv")} == {"separation", "shift"}


def test_tune_passes_its_settings_on(certify):
    run = certify("tune --gaussian-kernel 1 --tau 0.8,1 --step 1 --signals 4 --rng 3 --json")
    found = ct.tune(ct.GaussianKernel(1), tau=[0.8, 1], step=1, samples=4, rng=3)
    assert (run.status, run.json["lam"], run.json["share"]) == (0, found.lam, found.share)


def test_resolve_tells_far_from_near(certify):
    line = "resolve --sigma 1 --photons 2000 --background 5 --trials 6 --no-search --json"
    assert certify(f"{line} --separation 6").json["success"] == 1
    assert certify(f"{line} --separation 0.2").json["success"] == 0
    certify(f"{line} --separation 6 --target 0.5").refuses("--target does not go with --no-search")


@pytest.mark.parametrize("study", ["sweep --tau 0.8,1", "limit", "tune"])
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--origin 7", "the origin 7 lies outside Grid(0.0, 1.96, 29)"),
        ("--origin 1e308", "origin must be within"),
        ("--{}separation 7", "at a separation of 7 the spikes reach outside Grid(0.0, 1.96, 29)"),
    ],
)
def test_a_study_names_the_setting_that_leaves_the_grid(certify, study, flags, cause):
    flags = flags.format("max-" * (study == "limit"))
    certify(f"{study} --gaussian-kernel 0.07 --grid 0 1.96 29 {flags}").refuses(cause)


def test_compare_writes_one_row_a_method(certify):
    run = certify(f"compare {FIGURE_5} --tau 0.8 --methods lasso,sr-lasso --output t.csv --json")
    assert run.json["entries"]["sr-lasso"]["ic_value"] == pytest.approx(0.92983526)
    assert [row["method"] for row in rows("t.csv")] == ["lasso", "sr-lasso"]


def test_an_eps_plot_logs_nothing(certify, caplog, tmp_path):
    assert certify("sweep --gaussian-kernel 1 --tau 0.8,1 --plot map.eps").status == 0
    assert (tmp_path / "map.eps").read_bytes().startswith(b"%!PS")
    assert "transparency" not in caplog.text
