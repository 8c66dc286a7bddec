import json
from pathlib import Path

import pandas as pd
import pytest
from helpers import check, people, selected

# The worked example of 6 RCNY 5-301: selected, applicants and the printed ratio.
BY_SEX = {"Male": (667, 1390, 1), "Female": (555, 1181, 0.979)}
RACES = ["White", "Hispanic", "Black", "NHPI", "Asian", "Native American", "Two or more"]
BY_RACE = [
    (412, 797, 1),
    (204, 408, 0.97),
    (170, 390, 0.84),
    (52, 119, 0.85),
    (302, 616, 0.95),
    (18, 41, 0.85),
    (96, 213, 0.87),
]
MEN = [
    (215, 412, 1),
    (90, 205, 0.841),
    (95, 226, 0.806),
    (37, 87, 0.815),
    (167, 321, 0.997),
    (11, 24, 0.878),
    (52, 115, 0.866),
]
WOMEN = [
    (197, 385, 0.981),
    (82, 190, 0.827),
    (75, 164, 0.876),
    (15, 32, 0.898),
    (135, 295, 0.877),
    (7, 17, 0.789),
    (44, 98, 0.860),
]
TABLES = [
    {(sex, None): counts for sex, counts in BY_SEX.items()},
    {(None, race): counts for race, counts in zip(RACES, BY_RACE, strict=True)},
    {
        (sex, race): counts
        for sex, own in (("Male", MEN), ("Female", WOMEN))
        for race, counts in zip(RACES, own, strict=True)
    },
]


def applicants(table):
    rows = [
        (*group, "Yes" if row < won else "No")
        for group, (won, size, _) in table.items()
        for row in range(size)
    ]
    return pd.DataFrame([*rows, (None, None, "No")], columns=["Gender", "Race/Ethnicity", "Hired"])


def summary(cli, *flags):
    run = cli("ll144", "a.csv", "--out", "audit", *flags)
    assert run.status == 0, run.err
    assert cli("recheck", "audit").status == 0
    return json.loads(Path("audit/certificate.json").read_text())["reports"]


@pytest.mark.parametrize("number", range(3))
def test_the_ratios_of_local_law_144s_example(number, files, cli):
    files({"a.csv": applicants(TABLES[number]).to_csv(index=False)})
    report = summary(cli)[number]
    assert report["missing"] == 1
    for group, (won, size, ratio) in TABLES[number].items():
        own = [
            r["value"] for r in report["results"] if all(f'"{name}"' in r["group"] for name in group if name)
        ]
        assert own == [size, won, won / size, pytest.approx(ratio, abs=0.0051 if number == 1 else 0.00051)]


def test_small_categories_and_scoring_rates(files, cli):
    rows = applicants(TABLES[2]).assign(points=lambda d: d.index % 7)
    files({"a.csv": rows.to_csv(index=False)})
    *_, both = summary(cli, "--score", "points", "--omit-small")
    native = next(
        group for group in both["excluded"] if group["group"] == 'sex == "Female" & race == "Native American"'
    )
    above = rows.points > rows.points.median()
    assert (native["rows"], native["rate"]) == (
        17,
        above[(rows.Gender == "Female") & (rows["Race/Ethnicity"] == "Native American")].mean(),
    )
    assert (
        both["results"][1]["value"]
        == above[(rows.Gender == "Female") & (rows["Race/Ethnicity"] == "Asian")].mean()
    )
    assert "--selected" in cli("ll144", "a.csv", "--out", "audit", "--selected", "points").err


@pytest.mark.parametrize(
    ("name", "setting"),
    [
        ("four-fifths", "least_ratio = 0.75"),
        ("demographic-parity", "parity_tolerance = 0.15"),
        ("equalized-odds", "odds_tolerance = 0.3"),
        ("delta-fairness", "delta = 0.4"),
    ],
)
def test_a_ready_policy_fails_until_its_setting_is_eased(name, setting):
    rows = selected(A=(60, 100), B=(45, 100)).assign(label=lambda d: d.index % 100 < 70)
    policy = f'sensitive group\nuse "{name}"\n'
    assert [check(text, rows)["verdict"] for text in (policy, f"{policy}let {setting}")] == ["fail", "pass"]


def test_the_eeocs_example_and_two_policies_together():
    rows = selected(A=(60, 100), B=(45, 100), C=(48, 100), D=(51, 100))
    first, _ = check('sensitive group\nuse "four-fifths"\nuse "demographic-parity"', rows)["requirements"]
    assert [result["verdict"] for result in first["results"]] == ["pass", "fail", "pass", "pass"]


def test_individual_fairness():
    policy = 'sensitive sex, race\nuse "individual-fairness"'
    models = [lambda d: d.skill > 0.5, lambda d: d.skill + 0.1 * (d.race == "x") > 0.5]
    assert [check(policy, people(), model=model)["verdict"] for model in models] == ["pass", "fail"]
