import os
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
from helpers import selected

import fairlogic


@pytest.fixture
def audit(files):
    def write(policy):
        data = selected(**{"[red]A": (9, 18), "B": (2, 2)}).to_csv(index=False)
        return files({"sub/d.csv": data, "sub/p.fl": f'data "d.csv"\n{policy}'})

    return write


@pytest.mark.parametrize(
    ("bound", "status"), [("0.5", 0), ("0.8", 1), ("0.8 +", 2), ("0.8 for g in group at 95% #", 3)]
)
def test_exit_statuses(bound, status, audit, cli):
    audit(f"require impact_ratio(g) >= {bound} for g in group")
    assert cli("check", "sub/p.fl").status == status


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--data", ""], "`data` is empty"),
        (["--junit", ""], "it is empty"),
        (["--junit", "--trust"], "--trust is no path"),
        (["--data", "other.csv", "--data", "sub/d.csv"], "given 2 times"),
        (["--junit", "a.xml", "--junit", "b.xml"], "given 2 times"),
        (["--seed", "x"], "not a valid integer"),
    ],
)
def test_a_mistake_in_the_flags_is_bad_input(flags, cause, audit, cli):
    audit("require impact_ratio(g) >= 0.5 for g in group")
    run = cli("check", "sub/p.fl", *flags, "--json")
    assert run.status == 2
    assert cause in run.json["errors"][0]["message"]


@pytest.mark.parametrize("other", ["", "hired="])
def test_an_empty_outcome_is_not_guessed_beside_a_given_one(other, files, cli):
    files({"d.csv": "sex,race,hired\n" + "F,White,no\nM,Asian,yes\n" * 20})
    run = cli("ll144", "d.csv", "--out", "c", "--selected", "hired=no", "--selected", other)
    assert (run.status, "is empty" in run.err or "has no value" in run.err) == (2, True)


def test_json_is_the_results_document(audit, cli):
    audit('require "4/5": impact_ratio(g) >= 0.8 for g in group\nreport count(g) for g in group')
    document = cli("check", "sub/p.fl", "--json", "--seed", "3").json
    assert document == fairlogic.load("sub/p.fl").check().to_dict()
    assert {"format", "verdict", "rows", "requirements", "reports"} <= set(document)
    line = document["requirements"][0]
    assert (line["name"], line["line"], line["missing"], line["excluded"]) == ("4/5", 2, 0, [])
    assert {"group", "rows", "value", "low", "high", "verdict", "reason"} <= set(line["results"][0])


def test_the_table_shows_users_text_and_the_reference_group(audit, cli):
    audit("require impact_ratio(g) >= 0.8 for g in group")
    assert 'require ratio(group == "[red]A", group == "B") >= 0.8' in cli("check", "sub/p.fl").out


def test_report_needs_no_pass_mark(audit, cli):
    audit("report selection_rate(g) for g in group")
    assert (cli("report", "sub/p.fl").status, cli("check", "sub/p.fl").status) == (0, 3)


def test_data_and_model_flags_are_relative_to_the_working_directory(audit, files, cli):
    audit("require rate(decision) == 0.5")
    files({"other.csv": "x\n1\n9\n", "m.fl": "1: x > 5 -> score"})
    assert cli("check", "sub/p.fl", "--data", "other.csv", "--model", "m.fl").status == 0


@pytest.mark.parametrize("command", [["check"], ["infer"], ["predict", "--out", "o.csv"]])
def test_contradictory_rules_exit_1(command, audit, cli):
    audit("score .\n!score .")
    run = cli(*command, "sub/p.fl", "--json")
    assert (run.status, [found["line"] for found in run.json["conflict"]]) == (1, [2, 3])


def test_the_library_prints_nothing(audit, capsys):
    audit('1: group == "B" -> score ^2\n1: !score ^2\nrequire impact_ratio(g) >= 0.8 for g in group')
    assert fairlogic.load("sub/p.fl").infer().verdict == "pass"
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize("rules", ["", '2: group == "B" -> score ^2\n1: !score ^2\n'])
def test_check_on_a_csv_imports_nothing_heavy(rules, audit):
    audit(f"{rules}require impact_ratio(g) >= 0 for g in group")
    command = [sys.executable, "-X", "importtime", "-m", "fairlogic", "check", "sub/p.fl"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "polars" in loaded
    assert not loaded & {"numba", "sklearn", "cvxpy", "torch", "tensorflow", "pandas"}


def test_the_demo_fails_then_passes_and_keeps_edits(files, cli):
    folder = files({}) / "fairlogic-demo"
    document = cli("demo", "--json").json
    assert (document["before"]["verdict"], document["after"]["verdict"]) == ("fail", "pass")
    rates = pd.read_csv(folder / "out" / "predictions.csv").groupby("sex").decision.mean()
    assert rates.min() / rates.max() >= 0.8

    edited = (folder / "policy.fl").read_text().replace(">= 0.8", ">= 0.9")
    (folder / "policy.fl").write_text(edited)
    run = cli("demo")
    assert (run.status, edited.strip() in run.out, (folder / "policy.fl").read_text()) == (0, True, edited)


def process(*arguments, **streams):
    command = [sys.executable, "-m", "fairlogic", *arguments]
    return subprocess.run(command, text=True, timeout=120, **{"stderr": subprocess.PIPE, **streams})


@pytest.fixture
def unread_pipe():
    reading, writing = os.pipe()
    os.close(reading)
    yield writing
    os.close(writing)


@pytest.mark.sampled(2)
@pytest.mark.parametrize(
    ("bound", "flags", "status"),
    [("0.5", ["--json"], 0), ("0.5", [], 0), ("0.8", ["--json"], 1), ("0.8 +", ["--json"], 2)],
)
def test_a_reader_that_stops_early_leaves_the_status_alone(bound, flags, status, audit, unread_pipe):
    audit(f"require impact_ratio(g) >= {bound} for g in group\nprefer 1: count(true) < 0")
    assert process("check", "sub/p.fl", *flags, stdout=unread_pipe, stderr=unread_pipe).returncode == status


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="this system has no full device")
@pytest.mark.parametrize("arguments", ["check sub/p.fl", "check sub/p.fl --json", "--help"])
def test_a_full_standard_output_is_one_line_and_no_verdict(arguments, audit):
    audit("require impact_ratio(g) >= 0.5 for g in group")
    with Path("/dev/full").open("w") as full:
        run = process(*arguments.split(), stdout=full)
    assert run.returncode == 2
    assert run.stderr == "error: cannot write to standard output: no space left on device\n"


CTRL_C_AT_AN_IMPORT = """
import signal, sys

class Finder:
    def find_spec(self, name, path, target=None):
        if name == {module!r}:
            try:
                signal.raise_signal(signal.SIGINT)
            except KeyboardInterrupt:
                raise {raised} from None

signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Finder())
from fairlogic.__main__ import main
main()
"""


@pytest.mark.parametrize(
    ("module", "raised"),
    [
        ("polars", "ImportError"),
        ("fairlogic.render.terminal", "KeyboardInterrupt"),
        ("fairlogic.render.terminal", "ImportError"),
    ],
)
def test_ctrl_c_at_any_stage_is_one_line_and_no_verdict(module, raised, audit):
    audit("require impact_ratio(g) >= 0.5 for g in group")
    script = CTRL_C_AT_AN_IMPORT.format(module=module, raised=raised)
    run = subprocess.run([sys.executable, "-c", script, "check", "sub/p.fl"], capture_output=True, text=True)
    assert (run.returncode, run.stdout, run.stderr) == (130, "", "interrupted\n")


@pytest.mark.parametrize("raised", [EOFError, BrokenPipeError])
def test_an_unforeseen_end_of_a_stream_is_not_the_status_of_a_failing_policy(raised, cli, monkeypatch):
    def load(_):
        raise raised("no more")

    monkeypatch.setattr("fairlogic.cli.main.load", load)
    run = cli("check", "p.fl")
    assert (run.status, "broke down" in run.err) == (2, True)


CTRL_C_IN_A_WAIT = """
import signal, threading, time
from concurrent.futures import ThreadPoolExecutor
signal.signal(signal.SIGINT, signal.default_int_handler)
import polars
from fairlogic.runtime.workers import result_of

def work():
    time.sleep(0.3)
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    return was_heard.wait(30)

was_heard = threading.Event()
future = ThreadPoolExecutor(1).submit(work)
try:
    result_of(future)
except KeyboardInterrupt:
    was_heard.set()
print(future.result())
"""


def test_ctrl_c_is_heard_while_a_thread_works():
    run = subprocess.run([sys.executable, "-c", CTRL_C_IN_A_WAIT], capture_output=True, text=True)
    assert run.stdout == "True\n", run.stderr
