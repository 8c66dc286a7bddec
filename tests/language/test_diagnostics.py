"""Each file in bad_policies/ must give the message beside it."""

from pathlib import Path

import pytest
from helpers import check, people, refusal

import fairlogic

FOLDER = Path(__file__).parent / "bad_policies"


@pytest.mark.parametrize("policy", sorted(FOLDER.glob("*.fl")), ids=lambda path: path.stem)
def test_bad_policy(policy, cli, monkeypatch):
    monkeypatch.chdir(FOLDER)
    run = cli("infer" if policy.stem.startswith("infer") else "check", policy.name)
    assert (run.status, run.out) == (2, "")
    assert run.err == policy.with_suffix(".txt").read_text(encoding="utf-8")


def test_errors_come_as_json_too(cli):
    run = cli("check", FOLDER / "names.fl", "--json")
    assert [(error["line"], error["column"]) for error in run.json["errors"]][:2] == [(2, 11), (3, 13)]


def test_files_that_use_each_other(files):
    files({"a.fl": 'use "b.fl"', "b.fl": 'use "a"'})
    assert "a.fl -> b.fl -> a.fl" in refusal(lambda: fairlogic.load("a.fl"))


def test_a_file_used_twice_counts_once_and_keeps_its_own_paths(files):
    files(
        {
            "lib/base.fl": 'data "d.csv"\nrequire mean(x) >= 1',
            "lib/d.csv": "x\n1\n",
            "main.fl": 'use "lib/base.fl"\nuse "lib/base"\nuse "metrics"',
        }
    )
    assert [line["verdict"] for line in fairlogic.load("main.fl").check().to_dict()["requirements"]] == [
        "pass"
    ]


def test_runaway_definitions_and_nesting_are_refused():
    doubling = "\n".join(f"let x{n + 1} = x{n} + x{n}" for n in range(40))
    assert "limit" in refusal(lambda: check(f"report mean(x40)\nlet x0 = age\n{doubling}", people()))
    assert "nests" in refusal(lambda: fairlogic.parse("require " + "!" * 5000 + "a"))
    assert "out of range" in refusal(lambda: fairlogic.parse("require a > 1e999999999"))


def test_a_newer_language_is_refused():
    assert "upgrade" in refusal(lambda: fairlogic.parse("fairlogic 2"))
