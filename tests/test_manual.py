"""Every Python example in the README and the manual runs, a page at a time."""

import inspect
import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

import certify as ct

ROOT = Path(__file__).parents[1]
EXAMPLES = {
    page.name: blocks
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    if (blocks := re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.M | re.S))
}


@pytest.mark.parametrize("page", EXAMPLES)
def test_the_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for block in EXAMPLES[page]:
        exec(compile(block, page, "exec"), namespace)
    plt.close("all")


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: certify\.(\w+)", (ROOT / "docs/api.md").read_text("utf-8"), re.M)
    assert sorted(listed) == sorted(ct.__all__)


@pytest.mark.parametrize("name", ct.__all__)
def test_signatures_can_be_inspected(name):
    """Notebooks and scikit-learn read them, which evaluates every annotation without quotes."""
    public = getattr(ct, name)
    members = inspect.getmembers(public, inspect.isfunction) if inspect.isclass(public) else []
    for function in [function for _, function in members] + [public] * inspect.isfunction(public):
        assert set(inspect.signature(function).parameters) >= set(function.__kwdefaults__ or ())
