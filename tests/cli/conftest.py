import json
import shlex
from dataclasses import dataclass

import pytest

from certify.cli.app import main


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out, parse_constant=pytest.fail)

    def refuses(self, cause):
        assert (self.status, self.out) == (2, ""), self.err
        assert self.err.startswith("certify: error: ")
        assert self.err.count("\n") == 1
        assert cause in self.err


@pytest.fixture
def certify(capsys, tmp_path, monkeypatch):
    """Run a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        status = main(shlex.split(line))
        return Run(status, *capsys.readouterr())

    return run
