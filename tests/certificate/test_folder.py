"""A certificate's folder always holds one whole certificate, and `--redraw` leaves it alone."""

import hashlib
import json
import os
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import ROOT, people

import fairlogic
from fairlogic.data.output import write_together

OLD = {"a": b"old a", "b": b"old b", "gone": b"old", "new": None}
NEW = {"a": b"new a", "b": b"new b", "gone": None, "new": b"new"}


def held(folder):
    return {name: (folder / name).read_bytes() if (folder / name).is_file() else None for name in OLD}


def test_a_run_that_is_killed_at_any_rename_leaves_the_old_files_or_the_new(tmp_path, monkeypatch):
    replace = os.replace
    states = []

    def copying_first(source, target):
        states.append(shutil.copytree(tmp_path / "c", tmp_path / f"killed {len(states)}", symlinks=True))
        replace(source, target)

    write_together(tmp_path / "c", OLD)
    (tmp_path / "c" / "notes.txt").write_text("mine")
    (tmp_path / "c" / "a").chmod(0o600)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copying_first)
        write_together(tmp_path / "c", NEW)
    assert {held(state) == NEW for state in states} == {False, True}
    assert all(held(state) in (OLD, NEW) for state in states)
    for folder in (*states, tmp_path / "c"):
        write_together(folder, NEW)
        assert sorted(os.listdir(folder)) == ["a", "b", "new", "notes.txt"]  # noqa: PTH208
        assert held(folder) == NEW and (folder / "a").stat().st_mode & 0o777 == 0o600


def test_a_file_system_without_links_gets_the_files_too(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    monkeypatch.setattr(Path, "symlink_to", refuse)
    for contents in (OLD, NEW):
        write_together(tmp_path, contents)
        assert held(tmp_path) == contents


def test_runs_at_once_never_mix_their_files(tmp_path):
    with ThreadPoolExecutor(2) as pool:
        for _ in range(50):
            list(pool.map(write_together, [tmp_path] * 2, [OLD, NEW]))
            assert held(tmp_path) in (OLD, NEW)


def test_a_category_with_a_line_break_is_certified_truly(files):
    rows = people().assign(
        decision=lambda own: own.hired, sex=lambda own: own.sex.replace("F", "Other\r\n(state)")
    )
    fairlogic.parse('sensitive sex\nuse "four-fifths"').certify(rows, out=files({}), title="Two\r\nlines")
    hashes = json.loads(Path("certificate.json").read_text())["files"]
    assert hashes == {name: hashlib.sha256(Path(name).read_bytes()).hexdigest() for name in hashes}
    assert fairlogic.recheck(".", rows).verdict == "pass"


@pytest.mark.parametrize("name", ["0.2.0/joint-certificate", "0.2.0/learned-certificate"])
def test_an_earlier_certificate_is_redrawn_as_a_fresh_one_is_drawn(name, files, cli):
    shutil.copytree(ROOT / "tests" / "stored" / Path(name).parent, files({}), dirs_exist_ok=True)
    folder = Path(name).name
    run = cli("recheck", folder, "--redraw", "pages/new", "--json")
    assert (run.status, [Path(file).suffix for file in run.json["files"]]) == (0, [".html", ".md", ".fl"])
    joint = ["--joint"] if "joint" in name else []
    assert cli("certify", "learned.fl", "--out", "fresh", *joint).status == 0
    redrawn, fresh = (
        Path(own, "certificate.md").read_text().partition("\n## Record")[0] for own in ("pages/new", "fresh")
    )
    assert redrawn.splitlines()[3:] == fresh.splitlines()[3:]
    assert cli("check", "pages/new/certificate.fl", "--json").json["verdict"] == "pass"
    assert "holds a certificate" in cli("recheck", folder, "--redraw", folder).err


def test_a_false_certificate_is_not_redrawn(files, cli):
    run = cli(
        "recheck", ROOT / "tests/stored/0.1.0/blank-certificate", "--redraw", files({}) / "pages", "--json"
    )
    assert (run.status, run.json["files"], Path("pages").exists()) == (1, [], False)
