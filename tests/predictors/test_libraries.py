"""The table of libraries: a new one needs only its record, and listing one costs no import."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import sklearn
import stumps
from applicants import applicants, refused, scored, true_flips, true_ratio
from helpers import refusal, value
from sklearn.linear_model import LogisticRegression

import fairlogic
from fairlogic.predictors.libraries import table
from fairlogic.predictors.library import Library, libraries
from fairlogic.predictors.model_files import FileForm
from fairlogic.predictors.protocol import Answers, Expectation, Predictor, class_of
from fairlogic.predictors.reading.parts import Readers, Tree, Trees
from fairlogic.predictors.retraining import Retraining


class StumpsPredictor(Predictor):
    takes = "pandas"
    gives = "probabilities"
    classes = (0, 1)

    def __init__(self, model, name):
        super().__init__(model, name)
        self.inputs = model.columns

    def expectations(self, columns):
        return {
            name: Expectation(known, needs_category_type=True)
            for name, known in self.model.categories.items()
        }

    def answer(self, given, with_scores):
        return Answers(self.model.chances(given))


def load_stumps(file):
    import stumps

    return stumps.load(file.path)


def read_stumps(model):
    trees = [
        Tree(
            feature=np.array([feature, -1, -1]),
            threshold=np.array([threshold, 0, 0]),
            left=np.array([1, -1, -1]),
            right=np.array([2, -1, -1]),
            missing_left=np.ones(3, bool),
            value=np.array([[0], [low], [high]]),
        )
        for feature, threshold, low, high in model.stumps
    ]
    return Trees(trees, np.asarray, "logistic", coded=list(model.categories.values()))


def train_stumps(predictor, reading, examples):
    old = predictor.model
    new = stumps.Stumps(old.columns, old.categories)
    return new.grow(examples.blinded, examples.classes, len(old.stumps), examples.weights)


STUMPS = Library(
    name="Stumpery",
    packages={"stumps": "stumpery"},
    extra="stumpery",
    accepts=lambda model: class_of(model) == ("stumps", "Stumps"),
    adapt=StumpsPredictor,
    files=[
        FileForm(suffixes=[".stumps"], load=load_stumps, risk=None),
        FileForm(
            suffixes=[".json"],
            recognises=lambda file: file.path.read_bytes().startswith(b'{"stumps"'),
            load=load_stumps,
            risk=None,
        ),
        FileForm(suffixes=[".stumpy"], load=load_stumps, risk="{} may hold code"),
    ],
    readers=Readers({"Stumps": read_stumps}),
    retraining=Retraining(train_stumps),
    savers={".stumps": lambda model, path: model.save(path)},
)

ROWS, LABEL = applicants()
TRAINED = ROWS[["sex", "hours", "age"]].astype({"sex": "category"})
MODEL = stumps.Stumps(list(TRAINED), {"sex": ["Female", "Male"]}).grow(TRAINED, LABEL, rounds=6)
HEADER = 'data "d.csv"\nsensitive sex\nlet label = hired == 1\n'
POLICY = f"{HEADER}require impact_ratio(g) >= 0.8 for g in sex"


def decisions(model, rows=TRAINED):
    return model.chances(rows) > 0.5


@pytest.fixture
def folder(files, monkeypatch):
    """The data and the model's files, with the new library in the table."""
    monkeypatch.setattr(table, "LIBRARIES", [*table.LIBRARIES[:-2], STUMPS, *table.LIBRARIES[-2:]])
    folder = files({"d.csv": ROWS.assign(hired=LABEL).to_csv(index=False), "p.fl": POLICY})
    for name in ("m.stumps", "m.json", "m.stumpy"):
        MODEL.save(folder / name)
    return folder


@pytest.mark.parametrize("model", [MODEL, "m.stumps", "m.json"], ids=["object", "file", "shared suffix"])
def test_a_new_library_is_checked_with_its_own_columns_and_categories(model, folder):
    (line,) = fairlogic.load("p.fl").check(model=model).to_dict()["requirements"]
    assert line["verdict"] == "fail"
    assert min(group["value"] for group in line["results"]) == pytest.approx(
        true_ratio(decisions(MODEL), ROWS.sex)
    )
    assert "respelled_category" in refused(lambda: scored(ROWS.assign(sex=ROWS.sex.str[0]), model))


def test_a_new_library_is_verified(folder):
    flips = true_flips(lambda rows: decisions(MODEL, rows), TRAINED)
    verified = fairlogic.parse(HEADER).verify(model="m.stumps").to_dict()
    assert verified["verdict"] == "fail"
    assert [verified["coverage"], verified["ceiling"]] == pytest.approx([1 - flips.mean()] * 2)
    for condition in verified["conditions"]:
        measure = f"count({condition['formula'].replace('missing(inputs)', 'false')} & flips)"
        assert value(measure, ROWS.assign(flips=flips, score=MODEL.chances(TRAINED))) == 0


def test_a_new_library_is_repaired_saved_and_loaded_again(folder):
    policy = fairlogic.parse(f"{HEADER}require !depends_on(sex)")
    result = policy.repair(model="m.stumps", out="new.stumps", max_loss=0.4)
    saved = stumps.load(folder / "new.stumps")
    assert (policy.check(model="m.stumps").verdict, result.verdict) == ("fail", "pass")
    assert np.array_equal(saved.chances(TRAINED), result.model.chances(TRAINED))
    assert not true_flips(lambda rows: decisions(saved, rows), TRAINED).any()
    assert 0 < decisions(saved).mean() < 1
    assert fairlogic.parse(HEADER).verify(model="new.stumps").verdict == "pass"
    assert "end the name in .stumps" in refusal(lambda: policy.repair(model=MODEL, out="new.skops"))


def test_a_new_library_and_its_version_are_on_a_certificate(folder):
    fairlogic.load("p.fl").certify(model="m.stumps", out="certificate")
    document = json.loads((folder / "certificate" / "certificate.json").read_text())
    assert (document["model"]["kind"], document["versions"]["stumpery"]) == ("Stumpery Stumps", "0.3")


def test_messages_name_a_new_library_with_its_files_and_its_extra(folder, monkeypatch):
    policy = fairlogic.load("p.fl")
    assert ".stumps" in refusal(lambda: policy.check(model="d.csv"))
    assert "Stumpery" in refusal(lambda: policy.repair(model=lambda rows: rows.hours > 40))
    assert refused(lambda: policy.check(model="m.stumpy"))["needs_trust"].message == "m.stumpy may hold code"
    assert policy.check(model="m.stumpy", trust=True).verdict == "fail"
    monkeypatch.setitem(sys.modules, "stumps", None)
    assert "fairlogic[stumpery]" in refused(lambda: policy.check(model="m.stumps"))["missing_package"].hint


def test_a_wrong_reader_in_a_new_record_proves_nothing(folder, monkeypatch):
    monkeypatch.setitem(
        STUMPS.readers.classifiers, "Stumps", lambda model: replace(read_stumps(model), offset=0.5)
    )
    assert "do not give its own answers" in refusal(lambda: fairlogic.parse(HEADER).verify(model=MODEL))


@pytest.mark.parametrize("suffix", [".pkl", ".pickle", ".joblib", ".h5", ".pt", ".pth", ".pt2"])
def test_a_file_that_can_run_code_is_refused_before_it_is_parsed(suffix, files):
    files({f"m{suffix}": "not a model"})
    assert set(refused(lambda: scored(ROWS, f"m{suffix}"))) == {"needs_trust"}


def test_a_method_from_a_package_whose_name_begins_like_a_librarys_is_a_patch(monkeypatch):
    def decision_function(self, rows):
        return np.asarray(rows) @ self.coef_[0] + self.intercept_[0]

    place = f"{sklearn.__path__[0]}ex/linear.py"
    decision_function.__code__ = decision_function.__code__.replace(co_filename=place)
    rows, label = applicants(sexes=(0, 1))
    model = LogisticRegression().fit(rows, label)
    monkeypatch.setattr(LogisticRegression, "decision_function", decision_function, raising=False)
    assert "`decision_function` was replaced" in refusal(
        lambda: fairlogic.parse("sensitive sex").verify(rows, model)
    )


def test_the_table_imports_no_library():
    script = f"import sys, {table.__name__}; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    packages = {package for library in libraries() for package in (*library.packages, *library.backends)}
    assert {"sklearn", "xgboost", "tensorflow"} <= packages
    assert not set(loaded.split()) & {*packages, "numba", "pandas", "scipy", "skops"}
