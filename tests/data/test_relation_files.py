"""An untidy relation file gives the atoms of the clean one, or an error that names the cause."""

import pytest
from helpers import refusal

from fairlogic.data.atom_files import read_atoms


@pytest.fixture
def atoms(files):
    def read(text, arity):
        path = files({"r.txt": text}) / "r.txt"
        return read_atoms(path, "Knows", arity).atoms.drop("line").rows()

    return read


@pytest.mark.parametrize(
    "text",
    ["a0 \té\t0.5\n", " a0\t é \t 0.5 \t\r\n", "a0\u00a0\te\u0301\t0.5", '"a0"\t"é"\t"0.5"\n'],
)
def test_an_untidy_row_names_the_same_atom(text, atoms):
    assert atoms(text, 2) == [("a0", "é", 0.5)]


@pytest.mark.parametrize(
    ("text", "arity"),
    [
        ("1,1\n", 1),
        ("a;0,5\n", 1),
        ("a, 0.5\nb\n", 1),
        ('"a","1"\n', 1),
        ("a 1\nb 0.5\n", 1),
        ("a\tb,1\n", 2),
    ],
)
def test_a_value_without_its_tab_is_refused(text, arity, atoms):
    message = refusal(lambda: atoms(text, arity))
    assert "r.txt:1: error:" in message
    assert "no tab between them" in message


def test_ids_may_hold_commas_and_spaces(atoms):
    assert atoms("Smith, J\nRoom 1\nRoom 2\n", 1) == [("Smith, J", 1), ("Room 1", 1), ("Room 2", 1)]
    assert atoms("1,1\t1\n", 1) == [("1,1", 1)]


@pytest.mark.parametrize(("text", "arity"), [("\t0.5\n", 1), ("a\t \t1\n", 2)])
def test_an_empty_argument_is_refused(text, arity, atoms):
    assert f"argument {arity} of Knows is empty" in refusal(lambda: atoms(text, arity))
