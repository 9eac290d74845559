"""The reference cases of `check`, as arguments."""

import json
from pathlib import Path

import numpy as np

import certify as ct

CASES = {
    c["name"]: c for c in json.loads((Path(__file__).parent / "cases/spikes.json").read_text())
}
OPERATORS = {
    "gaussian-kernel": lambda o: ct.GaussianKernel(o["sigma"]),
    "gaussian-blur": lambda o: ct.GaussianBlur(np.linspace(*o["samples"]), o["sigma"]),
    "fourier": lambda o: ct.Fourier(o["fc"]),
    "laplace": lambda o: ct.Laplace(np.linspace(*o["samples"])),
}


def check_case(name, **options):
    case = CASES[name]
    kind = case["operator"]["kind"]
    amplitudes = [complex(*a) if isinstance(a, list) else a for a in case["amplitudes"]]
    return ct.check(
        OPERATORS[kind](case["operator"]),
        ct.Spikes(case["positions"], amplitudes),
        ct.Grid(*case["grid"], periodic=kind == "fourier"),
        method=case["method"],
        tau=case.get("tau", 1.0),
        **options,
    )
