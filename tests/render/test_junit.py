from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import people, refusal

import fairlogic

PASSING = 'data "d.csv"\nrequire rate(hired) >= 0\n'


def suite():
    return ElementTree.parse("r.xml").find("testsuite")


@pytest.fixture
def green_report(files, cli):
    files({"d.csv": people().to_csv(index=False), "p.fl": PASSING})
    assert cli("check", "p.fl", "--junit", "r.xml").status == 0
    assert suite().get("errors") == "0"


def test_every_test_case_has_a_name_of_its_own(green_report, files, cli):
    names = ["a", "a", "a (2)", "a", "b\\u0001", "b\\u0002"]
    lines = "".join(f'require "{name}": rate(hired) >= 0\n' for name in names)
    files({"p.fl": PASSING + "require rate(hired) >= 0\n" + lines})
    assert cli("check", "p.fl", "--junit", "r.xml").status == 0
    assert [case.get("name") for case in suite()] == [
        "require rate(hired) >= 0",
        "require rate(hired) >= 0 (2)",
        *["a", "a (3)", "a (2)", "a (4)", "b\ufffd", "b\ufffd (2)"],
    ]


@pytest.mark.parametrize(
    ("policy", "flags", "status", "cause"),
    [
        ("require \x01\x1b <", [], 2, "p.fl:1:9"),
        (PASSING.replace("hired", "fired"), [], 2, "unknown column"),
        (PASSING, ["--data", "absent.csv"], 2, "absent.csv"),
        (PASSING, ["--seed", "-1"], 2, "`seed`"),
        (PASSING, ["--seed", "x"], 2, "integer"),
        (PASSING, ["--sede", "1"], 2, "--sede"),
        (
            'data "d.csv"\nscore >= 0.8 .\nscore <= 0.2 .\nrequire mean(score) >= 0',
            [],
            1,
            "cannot all be met",
        ),
    ],
)
def test_a_check_with_no_result_leaves_an_error_report(
    policy, flags, status, cause, green_report, files, cli
):
    files({"p.fl": policy})
    for _ in ("over a green report", "with no report there"):
        assert cli("check", "p.fl", *flags, "--junit", "r.xml").status == status
        assert (suite().get("tests"), suite().get("errors")) == ("1", "1")
        assert cause in suite().find("testcase/error").text
        Path("r.xml").unlink()


def test_the_green_report_is_gone_before_the_work_starts(green_report):
    errors_meanwhile = []

    def interrupt(_):
        errors_meanwhile.append(suite().get("errors"))
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fairlogic.load("p.fl").check(junit="r.xml", progress=interrupt)
    assert (errors_meanwhile, suite().get("errors")) == (["1"], "1")


def test_the_method_writes_an_error_report_too(green_report):
    refusal(lambda: fairlogic.load("p.fl").check("absent.csv", junit="r.xml"))
    assert suite().get("errors") == "1"


@pytest.mark.parametrize("policy", [PASSING, PASSING + "require ("])
@pytest.mark.parametrize("name", ["p.fl", "d.csv"])
def test_no_report_replaces_an_input(name, policy, green_report, files, cli):
    files({"p.fl": policy})
    before = Path(name).read_bytes()
    assert cli("check", "p.fl", "--junit", name).status == 2
    assert Path(name).read_bytes() == before


def test_asking_for_help_leaves_the_report_alone(green_report, cli):
    assert cli("check", "--junit", "r.xml", "--help").status == 0
    assert suite().get("errors") == "0"
