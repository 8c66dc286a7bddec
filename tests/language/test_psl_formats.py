import json

import pytest
from helpers import refusal

import fairlogic

RULES = "3: Cloudy(D) -> Rain(D) ^2\n1: !Rain(D) ^2\n"
DATA = {"m.psl": RULES, "cloudy.txt": "007\t1\n8\t0.4\n", "days.txt": "007\n8\n", "other.txt": "x\n"}
JSON = """{
\t// a comment, with "quotes"
\t"rules": ["3: Cloudy(D) -> Rain(D) ^2",  # another
\t\t"1: !Rain(D) ^2 // not one of the config's",],
\t/* "options": {}, */
\t"predicates": {
\t\t"Cloudy": {"arity": 1, "observations": {"all": [["007"]], "infer": [[8, 0.4]], "learn": [["x"]]}},
\t\t"Rain/1": {"targets": {"infer": ["days.txt"], "learn": ["other.txt"], "validation": ["absent.txt"]}},
\t},
}"""
YAML = """
rules: m.psl
predicates:
  Cloudy: {types: [String], observations: [[007], [8, 0.4]]}
  Rain/1:
    targets: [days.txt]
"""
OLD = """
predicates:
  Cloudy/1: closed
  Rain:
    - open
    - block
    - types: [UniqueStringID]
observations:
  cloudy: cloudy.txt
targets:
  Rain: [days.txt]
"""


def config(**changes):
    predicates = {"Cloudy/1": {"observations": ["cloudy.txt"]}, "Rain/1": {"targets": ["days.txt"]}}
    return json.dumps(
        {"rules": "m.psl", **changes, "predicates": predicates | changes.get("predicates", {})}, indent=1
    )


@pytest.mark.parametrize(
    "arguments",
    [["c.json"], ["c.yaml"], ["m.data"], ["m.psl", "--data", "m.data"], ["m.psl", "--data", "c.yaml"]],
)
def test_every_format_gives_the_same_answer(arguments, files, cli):
    folder = files({**DATA, "c.json": JSON, "c.yaml": YAML, "m.data": OLD})
    assert cli("infer", *arguments, "--out", "out", "--psl-output").status == 0
    assert (folder / "out" / "Rain.tsv").read_text() == "007\t0.75\n8\t0.3\n"
    assert (folder / "out" / "RAIN.txt").read_text() == "007\t0.75\n8\t0.3\n"


def test_options_are_honoured_or_listed(files, cli):
    options = {
        "runtime.db.intids": True,
        "runtime.inference.output.results.dir": "r",
        "admmreasoner.stepsize": 2,
    }
    folder = files({**DATA, "c.json": config(options=options, infer={"options": {"random.seed": 4}})})
    run = cli("infer", "c.json")
    assert (folder / "r" / "RAIN.txt").read_text() == "7\t0.75\n8\t0.3\n"
    assert "not honoured: admmreasoner.stepsize, random.seed\n" in run.err


def test_a_block_keeps_its_rules_to_its_stage(files):
    files(
        {**DATA, "c.json": config(learn={"rules": ["Rain(D) = 0 ."]}, infer={"rules": ["Rain(D) >= 0.5 ."]})}
    )
    assert fairlogic.load("c.json").infer().atoms["Rain"].value.to_list() == [0.75, 0.5]


def test_a_policy_can_take_in_a_config(files):
    files({**DATA, "c.json": config()})
    result = fairlogic.parse('use "c.json"\nrequire mean(score) <= 0.4').infer()
    assert result.atoms["Rain"].value.mean() == pytest.approx(0.4)


def test_a_config_prints_as_a_program_with_the_same_answer(files):
    files(
        {
            **DATA,
            "c.json": JSON.replace('"arity": 1', '"types": ["Long"]').replace(
                '"Rain/1": {', '"Rain": {"types": ["Long"],'
            ),
        }
    )
    policy = fairlogic.load("c.json")
    assert fairlogic.parse(str(policy)).infer().atoms["Rain"].equals(policy.infer().atoms["Rain"])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"rules": "m.psl"\n "predicates": {}}', "c.json:2:2: error: expected ','"),
        ("[]", "keys with values are needed"),
        ("", "empty"),
        (config(rules=[]), "nothing to infer"),
        (config(rules=["1: !Rain(D)", "1: Rain(D) ->"]), "c.json:4:17: error: the statement ends too early"),
        (config(predicates={"Rain/1": {"target": ["days.txt"]}}), "did you mean `targets`?"),
        (config(predicates={"Rain/1": {"targets": {"test": []}}}), "unknown split `test`"),
        (config(predicates={"Wind": {}}), "Wind needs one number of arguments"),
        (config(predicates={"Wind": {"types": ["Int"]}}), "unknown type `Int`"),
        (config(predicates={"Wind/1": {"observations": [["a", 1, 1]]}}), "this row has 3 cells"),
        (config(predicates={"Wind/1": {"observations": [["a", 2]]}}), 'c.json:16: error: the value "2"'),
        (
            config(predicates={"Wind": {"types": ["Long"], "observations": ["other.txt"]}}),
            'other.txt:1: error: "x"',
        ),
        (
            config(predicates={"Rain/1": {"observations": [["8"]], "targets": ["days.txt"]}}),
            'days.txt:2: error: Rain("8") is both observed and a target',
        ),
    ],
)
def test_a_bad_config_is_named_with_its_line(text, message, files):
    files({**DATA, "c.json": text})
    assert message in refusal(lambda: fairlogic.load("c.json").infer())


def test_a_huge_grounding_is_refused_before_it_is_made(files):
    files({"n.tsv": "".join(f"{n}\n" for n in range(5000))})
    policy = fairlogic.parse('predicate P(A) targets "n.tsv"\n1: !P(A)\n1: P(A) & P(B) & P(C) -> P(A)')
    assert "<policy>:3:1: error: grounding this rule takes about 125,000,000,000 rows" in refusal(
        policy.infer
    )
    assert "<policy>:2:1" in refusal(lambda: policy.infer(max_ground_rules=4999))


def test_grounding_in_pieces_changes_nothing(files, monkeypatch):
    files({"n.tsv": "".join(f"{a}\t{b}\n" for a in range(9) for b in range(9))})
    policy = fairlogic.parse(
        'predicate P(A, B) targets "n.tsv"\n1: P(A, B) & P(B, C) & A % C -> P(A, C)\n1: P("0", B) = 1'
    )
    whole = policy.infer().to_dict()
    monkeypatch.setattr("fairlogic.hlmrf.joins._SMALLEST_PIECE", 1)
    assert policy.infer().to_dict() == whole


@pytest.mark.parametrize("repeat", ["Cloudy/1: closed", "CLOUDY/1: [closed]", "Rain/1: open"])
def test_a_data_file_may_declare_a_predicate_twice_alike(repeat, files):
    files({**DATA, "m.data": OLD.replace("observations:", f"  {repeat}\nobservations:")})
    assert fairlogic.load("m.data").infer().atoms["Rain"].value.to_list() == [0.75, 0.3]


@pytest.mark.parametrize("repeat", ["Cloudy/1: open", "Cloudy/2: closed", "Cloudy: [closed, types: [Long]]"])
def test_two_declarations_that_differ_are_refused(repeat, files):
    files({**DATA, "m.data": OLD.replace("observations:", f"  {repeat}\nobservations:")})
    message = refusal(lambda: fairlogic.load("m.data"))
    assert "m.data:8:3: error: `Cloudy` is defined twice" in message
    assert "line 3" in message


@pytest.mark.parametrize(("length", "day_count"), [(150, 150), (2000, 2000)])
def test_a_flat_sum_of_many_terms_is_solved(length, day_count, files):
    total = " + ".join(f"Rain('{term % day_count}')" for term in range(length))
    days = "".join(f"{day}\n" for day in range(day_count))
    rules = f"1: Rain(D) = 1 ^2\n{total} <= {length // 5} ."
    files({**DATA, "m.psl": rules, "days.txt": days, "c.json": config()})
    values = fairlogic.load("c.json").infer().atoms["Rain"].value.to_list()
    assert values == pytest.approx([0.2] * day_count, abs=1e-3)
