"""psl/cases hold PSL 2.4's own answers; psl/quirks are programs that it gets wrong."""

import json
from pathlib import Path

import pytest

import fairlogic

FOLDER = Path(__file__).parent / "psl"


def values(lines):
    rows = [line.split("\t") for line in lines]
    return {tuple(row[:-1]): float(row[-1]) for row in rows}


def listed(path):
    return values(path.read_text(encoding="utf-8").splitlines())


def written(folder):
    texts = {file.stem.upper(): file.read_text(encoding="utf-8") for file in folder.glob("*.tsv")}
    return values(f"{name}\t{line}" for name, text in texts.items() for line in text.splitlines())


@pytest.mark.parametrize("case", sorted((FOLDER / "cases").iterdir()), ids=lambda path: path.name)
def test_case(case, tmp_path):
    expected = json.loads((case / "expected.json").read_text(encoding="utf-8"))
    result = fairlogic.load(case / "config.json").infer(out=tmp_path).to_dict()
    assert written(tmp_path) == pytest.approx(listed(case / "expected.tsv"), abs=1e-4)
    assert result["objective"] == pytest.approx(expected["objective"], abs=expected["objective_tolerance"])
    assert [rule["groundings"] for rule in result["rules"]] == expected["ground_rules_per_rule"]
    assert sum(rule["cost"] for rule in result["rules"]) == pytest.approx(result["objective"])


@pytest.mark.parametrize("quirk", sorted((FOLDER / "quirks").iterdir()), ids=lambda path: path.name)
def test_quirk(quirk, tmp_path, cli):
    run = cli("infer", quirk / "config.json", "--out", tmp_path, "--json")
    if (quirk / "intended.tsv").exists():
        assert written(tmp_path) == pytest.approx(listed(quirk / "intended.tsv"), abs=1e-4)
    else:
        assert (run.status, [rule["line"] for rule in run.json["conflict"]], written(tmp_path)) == (
            1,
            [1, 2],
            {},
        )
