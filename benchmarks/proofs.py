"""Time `supremum` and `kernel_constants`, and tabulate the finished theorem."""

import argparse
import math
import time

import numpy as np

import certify as ct

LINE = (-math.inf, math.inf)


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - start


def suprema(rng):
    a, b = rng.uniform(0.1, 0.9, 2).round(9)
    cases = {
        "peak of width 1e-7": (f"exp(-((x - {a})/1e-7)^2) + sin(x)/2", {"x": (0, 1)}),
        "1,600 crests": (f"x*sin(1000*x + {a})", {"x": (0, 10)}),
        "rational tails, 2-D": (f"(x + {a}*y)/(1 + x^2 + y^2)", {"x": LINE, "y": LINE}),
        "removable singularity": (f"(1 - cos(x))/x^2 + {a}*x/100", {"x": (-5, 5)}),
        "coupled, 4-D": (
            f"sin(x*y) + cos(z + w)*x - (y - z - {a})^2 - {b}*w^2",
            dict.fromkeys("xyzw", (-2, 2)),
        ),
    }
    print("| Supremum | Width | Boxes | CPU s |\n|---|---|---|---|")
    for name, (formula, box) in cases.items():
        found, seconds = timed(ct.supremum, formula, box)
        print(f"| {name} | {found.width:.1e} | {found.boxes:,} | {seconds:.2f} |")


def kernels():
    print("\n| Kernel | r | δ | μ | Separation | Shift | Step | Shift per step | CPU s |")
    print("|---" * 9 + "|")
    for kernel in ct.GaussianKernel(1), ct.CauchyKernel(1), ct.SquaredFejerKernel(100):
        found, seconds = timed(ct.kernel_constants, kernel)
        theorem = found.theorem
        figures = found.radius, found.delta, found.mu
        figures += theorem.separation, theorem.shift, theorem.step, theorem.shift_per_step
        print(f"| `{kernel!r}` | {' | '.join(f'{x:.3g}' for x in figures)} | {seconds:.2f} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    rng = np.random.default_rng(parser.parse_args().seed)
    lemma, seconds = timed(lambda: ct.kernel_constants(ct.GaussianKernel(1), radius=0.3))
    print(
        f"Lemma 5, with the imports of SymPy and FLINT: holds={lemma.holds}, "
        f"{lemma.far_k0.interval()} and {lemma.far_k2.interval()}, in {seconds:.2f} CPU s.\n"
    )
    suprema(rng)
    kernels()


if __name__ == "__main__":
    main()
