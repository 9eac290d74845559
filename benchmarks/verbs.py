"""Time every verb from Python and from the shell, with peak memory.

Run from the checkout: python benchmarks/verbs.py [--seed N] [--tenfold] [--sizes LIST] [ROW ...]

Each cell is measured in a process of its own. "Python" is the call alone, with its modules loaded
by a small call before it. "Shell" is the whole command, from the interpreter's start.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

SIZES = ("small", "large", "tenfold")
COMMAND = [sys.executable, "-m", "certify"]
README = "check --gaussian-kernel 0.07 --grid 0 1.96 29 --positions 0.8575,1.1375 --tau 0.8"
# Quick calls are repeated for this long, and the median is reported.
REPEAT_SECONDS = 0.3
ROWS = {}

# A child's peak memory starts at its parent's, so the parent loads nothing large.
if "--child" in sys.argv:
    import numpy as np

    import certify as ct


def row(what, small, large=None, **variants):
    """Register `case(n, rng)`, which returns a call and the same as a command, if there is one."""

    def register(case):
        for name, options in (variants or {case.__name__: {}}).items():
            ROWS[name] = (
                what,
                (small, large, 10 * large) if large else (small,),
                partial(case, **options),
            )

    return register


def scattered(count, spacing, rng):
    """Return spikes about `spacing` apart."""
    x = spacing * (np.arange(count) + rng.uniform(0.4, 0.6, count))
    return ct.Spikes(x, rng.uniform(1, 2, count))


def saved(spikes):
    ct.write_spikes("spikes.csv", spikes)
    return "--spikes spikes.csv"


@row("grid points, 4 spikes", 40, 4000)
def check(n, rng):
    spikes = ct.Spikes(np.array([8, 16, 24, 32]) + rng.uniform(-0.2, 0.2, 4))
    call = partial(ct.check, ct.GaussianKernel(1), spikes, ct.Grid(0, n - 1, n), tau=0.8)
    return call, f"check --gaussian-kernel 1 --grid 0 {n - 1} {n} --tau 0.8 {saved(spikes)}"


@row("spikes", 2, 8)
def check_blasso(n, rng):
    spikes = scattered(n, 6, rng)
    call = partial(ct.check, ct.GaussianKernel(1), spikes, method="blasso")
    return call, f"check --gaussian-kernel 1 --method blasso {saved(spikes)}"


@row("configurations", 100, 1000)
def check_many(n, rng):
    x = rng.uniform([0.8, 1.0], [0.9, 1.3], (n, 2))
    grid = ct.Grid(0, 1.96, 29)
    return partial(ct.check_many, ct.GaussianKernel(0.07), x, [1, 1], grid, tau=0.8), None


@row(
    "columns, 100 rows",
    200,
    20_000,
    group_lasso={"verb": "solve"},
    group_lasso_path={"verb": "path"},
    check_group_lasso={"verb": "check"},
)
def groups(n, rng, verb):
    matrix, z = rng.normal(size=(100, n)), np.r_[rng.normal(size=10), np.zeros(n - 10)]
    y = matrix @ z + 0.1 * rng.normal(size=100)
    lams = np.linalg.norm((y @ matrix).reshape(-1, 2), axis=1).max() * np.geomspace(1, 0.1, 20)
    return {
        "solve": partial(ct.group_lasso, matrix, y, lams[-1], 2),
        "path": partial(ct.group_lasso_path, matrix, y, lams, 2),
        "check": partial(ct.check_group_lasso, matrix, z, 2),
    }[verb], None


@row(
    "samples, 1 spike in 50", 100, 5000, recover={"method": "sr-lasso"}, blasso={"method": "blasso"}
)
def blurred(n, rng, method):
    operator = ct.GaussianBlur(np.arange(n), 2.5)
    y = operator.measure(scattered(n // 50, 50, rng)) + 0.02 * rng.normal(size=n)
    np.save("y.npy", y)
    call = partial(ct.recover, operator, y, method=method)
    return call, f"recover y.npy --gaussian-blur 2.5 --method {method}"


@row("fc, 5 spikes", 80, 20_000)
def cblasso(n, rng):
    operator = ct.Fourier(n)
    y = operator.measure(scattered(5, 0.2, rng)) + rng.normal(size=(2 * n + 1, 2)) @ [0.5, 0.5j]
    np.save("y.npy", y)
    call = partial(ct.recover, operator, y, method="cblasso")
    return call, f"recover y.npy --fourier {n} --method cblasso"


@row("samples, 5 lines", 256, 4096)
def line_spectrum(n, rng):
    poles = 2j * np.pi * scattered(5, 0.2, rng).positions - rng.uniform(1, 5, 5) / n
    y = np.exp(np.outer(np.arange(n), poles)).sum(1) + rng.normal(size=(n, 2)) @ [0.1, 0.1j]
    np.save("y.npy", y)
    return partial(ct.line_spectrum, y), "spectrum y.npy"


@row("pixels, 1 emitter in 800", 32**2, 256**2)
def localize(n, rng):
    side = round(n**0.5)
    x = rng.uniform(3, side - 4, (2, n // 800, 1))
    rows, columns = np.exp(-((np.arange(side) - x) ** 2) / (2 * 1.2**2))
    frame = rng.poisson(20 + 200 * rows.T @ columns)
    np.save("frame.npy", frame)
    return partial(ct.localize, frame, 1.2), "localize frame.npy --sigma 1.2"


@row("spikes a side", 10, 1000, mmd={"verb": "mmd"}, match={"verb": "match"})
def metric(n, rng, verb):
    pair = scattered(n, 1, rng), scattered(n, 1, rng)
    return partial(getattr(ct, verb), *pair, *[0.5] * (verb == "match")), None


@row("length of the interval", 10, 300)
def supremum(n, rng):
    formula = f"sin(x) + sin({rng.uniform(1.3, 1.5):.4f}*x)"
    return partial(ct.supremum, formula, {"x": (0, n)}), None


@row("fc of a Fejér kernel", 4, 40)
def kernel(n, rng):
    return lambda: ct.FejerKernel(n).formulas(), f"kernel --fejer-kernel {n}"


@row("σ of a Gaussian kernel", 1)
def kernel_constants(n, rng):
    sigma = round(n * rng.uniform(0.9, 1.1), 3)
    call = partial(ct.kernel_constants, ct.GaussianKernel(sigma))
    return call, f"constants --gaussian-kernel {sigma}"


@row("points", 100, 1600)
def phase_diagram(n, rng):
    side, last = round(n**0.5), round(rng.uniform(5.5, 6.5), 3)
    axes = {"separation": np.linspace(1, last, side), "shift": np.linspace(-0.45, 0.45, side)}
    return partial(ct.phase_diagram, ct.GaussianKernel(1), **axes), (
        f"sweep --gaussian-kernel 1 --separation 1:{last}:{side} --shift=-0.45:0.45:{side}"
    )


@row("widths scanned", 4, 8)
def resolution_limit(n, rng):
    tau = round(rng.uniform(0.7, 0.9), 3)
    call = partial(ct.resolution_limit, ct.GaussianKernel(1), tau=tau, max_separation=n)
    return call, f"limit --gaussian-kernel 1 --tau {tau} --max-separation {n}"


@row("signals", 4, 16)
def tune(n, rng):
    seed = int(rng.integers(2**31))
    call = partial(ct.tune, ct.GaussianKernel(1), samples=n, rng=seed)
    return call, f"tune --gaussian-kernel 1 --signals {n} --rng {seed}"


@row("trials", 5, 20)
def resolve(n, rng):
    seed = int(rng.integers(2**31))
    options = {"separation": 2.5, "photons": 500, "background": 10, "trials": n, "rng": seed}
    flags = " ".join(f"--{name} {value}" for name, value in options.items())
    call = partial(ct.resolve, 1.2, target=None, **options)
    return call, f"resolve --sigma 1.2 --no-search {flags}"


@row("samples, 2 spikes", 30, 500)
def compare(n, rng):
    spikes, blur = scattered(2, 12, rng), ct.GaussianBlur(np.arange(n), 1.5)
    return partial(ct.compare, blur, spikes, ct.Grid(0, n - 1, n)), (
        f"compare --gaussian-blur 1.5 --samples 0 {n - 1} {n} --grid 0 {n - 1} {n} {saved(spikes)}"
    )


@row("spikes", 2)
def readme(n, rng):
    scene = ct.GaussianKernel(0.07), ct.Spikes([0.8575, 1.1375]), ct.Grid(0, 1.96, 29)
    return partial(ct.check, *scene, tau=0.8), README


def child(name, n, seed):
    """Print the call's seconds and its command, whose files are left in the current folder."""
    _, sizes, case = ROWS[name]
    case(sizes[0], np.random.default_rng([seed, 0]))[0]()
    call, command = case(n, np.random.default_rng([seed, 1]))
    times = []
    while sum(times) < REPEAT_SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    print(json.dumps([float(np.median(times)), command]))


def run(words, folder):
    """Return a process's output, seconds and peak megabytes. A "no" is an answer like any other."""
    start = time.perf_counter()
    with subprocess.Popen(words, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) not in (0, 1) or not output:
        raise ChildProcessError(f"exit status {os.waitstatus_to_exitcode(status)}")
    bytes_a_unit = 1 if sys.platform == "darwin" else 1024
    return output, time.perf_counter() - start, usage.ru_maxrss * bytes_a_unit / 1e6


def cells(name, n, seed, folder):
    script = [
        sys.executable,
        Path(__file__).resolve(),
        "--seed",
        str(seed),
        "--child",
        str(n),
        name,
    ]
    output, _, memory = run(script, folder)
    seconds, command = json.loads(output)
    shell = "{1:.2f} | {2:.0f}".format(*run(COMMAND + command.split(), folder)) if command else "|"
    return f"{1e3 * seconds:,.1f} | {memory:.0f} | {shell}"


def start_up(folder):
    """Return the README's command beside the import of SciPy, each at the best of five."""
    commands = COMMAND + README.split(), [sys.executable, "-c", "import scipy.optimize; print()"]
    times = [[run(words, folder)[1] for words in commands] for _ in range(5)]
    ours, theirs = map(min, zip(*times, strict=True))
    return (
        f"The README's command takes {ours:.2f} s: {ours / theirs:.1f}× the {theirs:.2f} s "
        'of `python -c "import scipy.optimize"`.'
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=SIZES[:2])
    parser.add_argument("--tenfold", action="store_true", help="also ten times the large size")
    parser.add_argument("--child", type=int, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"no row {', '.join(unknown)}: the rows are {', '.join(ROWS)}")
    if options.child:
        return child(*options.rows, options.child, options.seed)
    wanted, failed = {*options.sizes, *SIZES[2:] * options.tenfold}, False
    print("| Verb | Input | Python, ms | Peak MB | Shell, s | Peak MB |\n|---|---|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for name in options.rows or ROWS:
            what, sizes, _ = ROWS[name]
            for n in (n for size, n in zip(SIZES, sizes, strict=False) if size in wanted):
                try:
                    found = cells(name, n, options.seed, folder)
                except ChildProcessError as error:
                    found, failed = f"{error} | | |", True
                print(f"| `{name}` | {what}: {n:,} | {found} |", flush=True)
        if "readme" in (options.rows or ROWS):
            print(f"\n{start_up(folder)}")
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
