"""What every result promises: it is exported, pickles, becomes a frame, and asserts its verdict."""

import pickle
import pickletools

import pandas as pd
import pytest
from helpers import people

import fairlogic

RULES = """sensitive sex
let label = hired == 1
2: skill > 0.5 -> score ^2
1: sex == "M" -> score ^2
1.5: !score ^2
require abs(parity_gap(g)) <= 0.05 for g in sex
report count(g), selection_rate(g) for g in sex"""
COMMANDS = {
    "check": fairlogic.CheckResult,
    "report": fairlogic.ReportResult,
    "predict": fairlogic.PredictResult,
    "infer": fairlogic.InferResult,
    "explain": fairlogic.ExplainResult,
    "mine": fairlogic.MineResult,
    "search": fairlogic.SearchResult,
    "verify": fairlogic.VerifyResult,
}


def assert_survives_pickling(result):
    copy = pickle.loads(pickle.dumps(result))
    assert (type(copy), copy.to_dict(), str(copy)) == (type(result), result.to_dict(), str(result))
    pd.testing.assert_frame_equal(copy.to_frame(), result.to_frame())
    if hasattr(result, "frame"):
        pd.testing.assert_frame_equal(copy.frame, result.frame)


@pytest.mark.parametrize("command", COMMANDS)
def test_a_result_has_an_exported_type_and_pickles(command):
    result = getattr(fairlogic.parse(RULES), command)(people(80))
    assert type(result) is COMMANDS[command]
    assert_survives_pickling(result)


def test_the_results_of_a_certificate_pickle(tmp_path):
    rows = people(80)
    assert_survives_pickling(fairlogic.parse(RULES).certify(rows, out=tmp_path))
    assert_survives_pickling(fairlogic.recheck(tmp_path, rows))


def test_the_frame_has_a_row_for_each_line_group_and_measure():
    rows = people()
    frame = fairlogic.parse(RULES).check(rows).to_frame()
    assert frame.kind.tolist() == ["require"] * 2 + ["report"] * 4
    assert frame[frame.measure == "count(g)"].value.tolist() == rows.groupby("sex").size().tolist()


def test_only_a_pass_is_asserted():
    policy = fairlogic.parse(RULES)
    policy.infer(people()).assert_passed()
    with pytest.raises(AssertionError, match="the verdict is fail"):
        policy.check(people()).assert_passed()
    with pytest.raises(AssertionError, match="nothing was judged"):
        policy.report(people()).assert_passed()


@pytest.mark.parametrize(
    ("command", "options", "flag"),
    [
        ("check", {"trust": True}, "--trust"),
        ("check", {"seconds": 5}, "--seconds"),
        ("infer", {"psl_output": True}, "--psl-output"),
        ("infer", {"max_ground_rules": 5}, "--max-ground-rules"),
        ("explain", {"top": 3}, "--top"),
    ],
)
def test_a_flag_that_does_not_apply_gets_a_warning(command, options, flag):
    recorded = "let decision = hired == 1\nrequire impact_ratio(g) >= 0.8 for g in sex"
    run = getattr(fairlogic.parse(recorded if command == "check" else RULES), command)
    assert not run(people(80)).warnings
    (warning,) = run(people(80), **options).warnings
    assert warning.message.startswith(f"{flag} does not apply")


def test_a_pickled_classifier_names_no_other_class_of_ours():
    rows = people()
    inputs = rows[["sex", "skill"]]
    policy = fairlogic.parse("sensitive sex\nrequire impact_ratio(g) >= 0.5 for g in sex")
    fitted = fairlogic.FairRuleClassifier(policy, method="greedy", evaluations=10).fit(inputs, rows.hired)
    stored = pickle.dumps(fitted)
    texts = {text for _, text, _ in pickletools.genops(stored) if isinstance(text, str)}
    assert {text for text in texts if text.startswith("fairlogic.")} == {"fairlogic.estimator"}
    copy = pickle.loads(stored)
    assert (copy.predict(inputs) == fitted.predict(inputs)).all()
    assert (copy.result_.to_dict(), copy.result_.summary) == (
        fitted.result_.to_dict(),
        fitted.result_.summary,
    )
    pd.testing.assert_frame_equal(copy.result_.to_frame(), fitted.result_.to_frame())
    assert copy.fit(inputs, rows.hired).program_ == fitted.program_
