import gc
import json
import os
import re
from collections import defaultdict
from contextlib import ExitStack
from dataclasses import dataclass
from unittest import mock

import pytest
from click.testing import CliRunner
from hypothesis import HealthCheck, settings
from sampling import TAKES_ALL, sample_of

from fairlogic.cli.main import app

# The suite runs in two processes, and a library's threads would spend their time waiting for one another.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("POLARS_MAX_THREADS", "1")

# Importing the libraries makes many objects, and next to no garbage.
gc.disable()

# Searches and samples whose size does not follow the table's. A test that is about one sets it again.
SMALL_BUDGETS = {
    "certificate.parts.search._QUERIES": 1000,
    "evaluation.proving.agreement._MADE_UP_CELLS": 20_000,
    "repair.augmentations._SEARCH_QUERIES": 100_000,
    "auditing.searching._USUAL_QUERIES": 20_000,
    "protection.drifting._TABLES": 40,
    "individuals.frontier._ROUNDS": 10,
    "provers.networks.prover._STEPS": 15,
    "auditing.pairing._RESAMPLES": 60,
}

settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")


def turn_of(item):
    """The two longest files start first and compile different kernels. The shortest fill the end."""
    if item.path.name in ("test_verify.py", "test_docs.py"):
        return 0
    if item.path.name == "test_subgroup_kernels.py":
        # Beside its neighbour in the other process, both would compile one kernel.
        return 2
    return 2 if item.path.parent.name in ("editing", "evaluation", "language", "render") else 1


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """The second process imports the test files from the other end, so that no library is compiled twice."""
    report = yield
    if os.environ.get("PYTEST_XDIST_WORKER") == "gw1" and isinstance(collector, pytest.Dir):
        report.result.reverse()
    return report


def pytest_collection_modifyitems(config, items):
    """Leave out all but a sample of the cases of each test that is marked `sampled(size)`."""
    tests = defaultdict(dict)
    for item in items:
        if marker := item.get_closest_marker("sampled"):
            case = tuple(re.sub(" at 0x.*", "", repr(value)) for value in item.callspec.params.values())
            tests[item.function, *marker.args][item] = case
    left_out = set()
    for (_, size), cases in tests.items():
        kept = sample_of(list(cases.values()), size)
        left_out |= {item for item, case in cases.items() if case not in kept}
    config.hook.pytest_deselected(items=list(left_out))
    items[:] = sorted(
        (item for item in items if item not in left_out), key=lambda item: (turn_of(item), item.path)
    )
    # The libraries are imported by now, and the collector need not walk them again.
    gc.freeze()
    gc.set_threshold(50_000, 10, 50)
    gc.enable()


def pytest_sessionfinish():
    # The process is about to end, and sweeping what the tests left takes seconds.
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def small_budgets():
    with ExitStack() as patches:
        for name, budget in {} if TAKES_ALL else SMALL_BUDGETS.items():
            patches.enter_context(mock.patch(f"fairlogic.{name}", budget))
        yield


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Writes files into a fresh working directory."""
    monkeypatch.chdir(tmp_path)

    def write(contents):
        for name, content in contents.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path

    return write


@pytest.fixture
def cli():
    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return Run(result.exit_code, result.stdout, result.stderr)

    return run
