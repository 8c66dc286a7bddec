"""What earlier releases offered and stored must keep working."""

import json
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest

import fairlogic
from fairlogic.cli.main import app

STORED = Path(__file__).parent / "stored" / "0.1.0"
SURFACE = json.loads((STORED / "surface.json").read_text())
ROWS = pd.read_csv(STORED / "people.csv")
SCORES = pd.read_csv(STORED / "scores.csv")
COMMANDS = {
    "check": "check forest.fl",
    "report": "report weighted.fl",
    "predict": "predict forest.fl --out scored.csv",
    "infer": "infer learned.fl --out inferred",
    "explain": "explain learned.fl",
    "learn": "learn learned.fl --out again.fl --method greedy --max-rules 3",
    "learn weights": "learn learned.fl --out again.fl --weights-only",
    "mine": "mine forest.fl --top 2",
    "search": "search searched.fl --trust --queries 2000",
    "repair": "repair forest.fl --out repaired.skops --method copies",
    "verify": "verify forest.fl --top 2",
    "certify": "certify weighted.fl --out certified",
    "recheck": "recheck weighted-certificate",
    "ll144": "ll144 people.csv --out summary --sex sex --race race --selected hired",
    "init": "init people.csv --out first.fl",
    "fmt": "fmt forest.fl --check",
    "bad input": "check absent.fl",
}


def key_paths(document, prefix=""):
    if isinstance(document, list):
        return {path for item in document for path in key_paths(item, prefix + "[]")}
    if not isinstance(document, dict):
        return set()
    paths = {f"{prefix}.{key}" for key in document}
    return paths.union(*(key_paths(value, f"{prefix}.{key}") for key, value in document.items()))


@pytest.fixture
def stored(files):
    shutil.copytree(STORED, files({}), dirs_exist_ok=True)


def test_the_exported_names_and_the_flags():
    assert all(hasattr(fairlogic, name) for name in SURFACE["names"])
    for name, flags in SURFACE["flags"].items():
        offered = {flag for parameter in app.commands[name].params for flag in parameter.opts}
        # CHANGELOG.md gives the upgrade step.
        withdrawn = {"--cluster"} if name in ("learn", "verify") else set()
        assert set(flags) - offered == withdrawn


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_gives_the_same_status_and_keys(name, stored, cli):
    run = cli(*COMMANDS[name].split(), "--json")
    assert run.status == SURFACE["json"][name]["status"], run.err
    assert set(SURFACE["json"][name]["keys"]) - key_paths(run.json) == set()


def test_the_attributes_of_results(stored):
    policy = fairlogic.load("learned.fl")
    checked = policy.check()
    assert (checked.verdict, checked.exit_status, checked.rows, checked.converged) == ("pass", 0, 300, True)
    solved = policy.ground().solve(weights={0: 1.0}, bounds={8: 0.1})
    assert (len(solved.frame), solved.objective > 0, list(solved.evaluations)) == (300, True, [])
    assert dict(solved.atoms) == {}
    assert hasattr(fairlogic.load("forest.fl").repair(method="copies", seconds=0.1).model, "predict_proba")
    with pytest.raises(fairlogic.InputError):
        fairlogic.parse("require")
    with pytest.raises(fairlogic.InfeasibleError):
        fairlogic.parse("score >= 0.8 .\nscore <= 0.2 .").predict(ROWS)


@pytest.mark.parametrize(
    ("name", "proofs"), [("forest", 7), ("searched", 0), ("weighted", 0), ("logistic", 0)]
)
def test_a_stored_certificate_is_still_true(name, proofs, stored, cli):
    run = cli("recheck", f"{name}-certificate", "--trust", "--json")
    assert (run.status, run.json["differences"], run.json["proofs"]) == (0, [], proofs)


@pytest.mark.parametrize("name", ["forest", "logistic", "learned", "joint", "ll144"])
def test_a_stored_certificate_of_format_2_is_still_true(name, cli):
    folder = STORED.with_name("0.2.0")
    signer = ["--signer", folder / "public.pem"] if name == "forest" else []
    run = cli("recheck", folder / f"{name}-certificate", *signer, "--json")
    assert (run.status, run.json["differences"], bool(run.json["signed_by"])) == (0, [], bool(signer))
    assert bool(run.json["proofs"]) == (name in ("forest", "logistic"))


@pytest.mark.parametrize("name", ["forest", "learned", "joint", "pay", "ll144"])
def test_a_stored_certificate_of_format_3_is_still_true(name, cli):
    folder = STORED.with_name("0.3.0")
    signer = ["--signer", folder / "public.pem"] if name == "forest" else []
    run = cli("recheck", folder / f"{name}-certificate", *signer, "--json")
    assert (run.status, run.json["differences"], bool(run.json["signed_by"])) == (0, [], bool(signer))


@pytest.mark.parametrize(("name", "now", "status"), [("pay", 0, 0), ("failure", 3, 0), ("spellings", 1, 1)])
def test_a_stored_certificate_is_false_only_if_its_result_was_corrected(name, now, status, cli):
    folder = STORED.with_name("0.2.0") / "tables"
    run = cli("recheck", folder / f"{name}-certificate")
    assert (cli("check", folder / f"{name}.fl").status, run.status) == (now, status)
    assert ("this release has corrected" in run.out) == bool(status)


def test_a_stored_learned_model_gives_its_scores():
    scored = fairlogic.load(STORED / "learned.fl").predict().frame
    assert scored.score.tolist() == pytest.approx(SCORES.learned.tolist())


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("name", ["classifier", "classifier-with-policy"])
def test_a_pickled_classifier_opens_whole(name):
    classifier = pickle.loads((STORED / f"{name}.pkl").read_bytes())
    inputs = ROWS[classifier.feature_names_in_]
    assert classifier.predict_proba(inputs)[:, 1].tolist() == pytest.approx(SCORES[name].tolist())
    assert str(classifier.result_) == classifier.program_
    released = json.loads((STORED / "classifier-result.json").read_text())
    assert key_paths(released) <= key_paths(classifier.result_.to_dict())
    again = pickle.loads(pickle.dumps(classifier)).set_params(favourable=None, evaluations=20)
    assert again.fit(inputs, ROWS.hired).predict(inputs).shape == (300,)
