"""Names as people type them."""

import pandas as pd
import pytest

import fairlogic
from fairlogic.subgroups.sampling import Swapper

NAMES = [
    "Lakisha",
    "María",
    "Greg",
    "Will",
    "Mark",
    "Lin",
    "Aisha Jackson",
    "De'Shawn",
    "Annemarie",
    "Bo",
    "Li Ke",
    "DeAndre",
    "Jamal Washington",
]


@pytest.mark.parametrize(
    ("text", "new", "expected"),
    [
        ("lakisha smith, LAKISHA", "Jamal", "jamal smith, JAMAL"),
        ("Greg. lakishasmith@x.com, jgreg@x.com", "Jamal", "Jamal. jamalsmith@x.com, jjamal@x.com"),
        ("Lin: linkedin.com/in/linwu, www.linwu.org", "José", "José: linkedin.com/in/josewu, www.josewu.org"),
        ("María, or Maria: maria.s@x.com", "José", "José, or Jose: jose.s@x.com"),
        ("Aisha Jackson, aisha.jackson@x.com", "Tom O'Neil", "Tom O'Neil, tom.oneil@x.com"),
        ("Aisha Jackson, ajackson@x.com. Aisha", "Tom Hill", "Tom Hill, ahill@x.com. Tom"),
        ("Aisha alone", "Tom Hill", "Aisha alone"),
        ("Will Smith. I will relocate. will92", "Jamal", "Jamal Smith. I will relocate. jamal92"),
        (
            "Greg Smith. Will relocate. marketing@x.com",
            "Jamal",
            "Jamal Smith. Will relocate. marketing@x.com",
        ),
        ("Will Wu. Will relocate. Will led. Mark exams.", "Al", "Al Wu. Will relocate. Al led. Mark exams."),
        ("Greg. mslakishasmith@x.com", "Al", "Al. msalsmith@x.com"),
        ("{race}. gregsmith@x.com", "Al", "Al. alsmith@x.com"),
        ("MARK WU. Referee: Greg", "Al", "AL WU. Referee: Al"),
        ("Mark has a degree. Referee: Greg", "Al", "Al has a degree. Referee: Al"),
        ("Greg, Mari\u0301a", "Al", "Al, Al"),
        ("GREG WILL MARK", "Jamal", "JAMAL WILL MARK"),
        ("Will has a degree", "Jamal", "Jamal has a degree"),
        ("will smith, who will mark", "Jamal", "jamal smith, who will mark"),
        ("Will Wu. Will built it. Will build more.", "Al", "Al Wu. Al built it. Will build more."),
        ("Mark Wu will mark.\nsigned, mark", "Al", "Al Wu will mark.\nsigned, al"),
        ("Mark Wu. We know mark has it.", "Al", "Al Wu. We know al has it."),
        ("Greg. Verbs: read, mark", "Al", "Al. Verbs: read, mark"),
        ("LakishaSmith knows MariaDB and MarkLogic", "Al", "AlSmith knows MariaDB and MarkLogic"),
        ("Mark Wu, on file as MarkWu", "Al", "Al Wu, on file as AlWu"),
        ("De'Shawn, DeShawn, De Shawn, deshawn", "Al", "Al, Al, Al, al"),
        ("Annemarie, Anne-Marie, Aisha-Jackson", "Al", "Al, Al, Al"),
        ("Bo Wu, bowu@x.com", "Al", "Al Wu, alwu@x.com"),
        ("Greg would like it, books@x.com", "Al", "Al would like it, books@x.com"),
        ("Aisha T. Jackson, aishajackson@x.com", "Tom Hill", "Tom T. Hill, tomhill@x.com"),
        ('Aisha "Ash" Marie Jackson, MD', "Tom Hill", "Tom Hill, MD"),
        (
            "María Wu, Santa Maria. On Elm St. María built it.",
            "Al",
            "Al Wu, Santa Maria. On Elm St. Al built it.",
        ),
        ("Jackson, Aisha. WASHINGTON Jamal", "Tom Hill", "Hill, Tom. HILL Tom"),
        ("First name: Aisha\nLast name: Jackson", "Tom Hill", "First name: Tom\nLast name: Hill"),
        ("Surname: Jackson\nGiven name: Aisha", "Tom Hill", "Surname: Hill\nGiven name: Tom"),
        ("Ms Jackson, aisha.jackson@x.com", "Tom Hill", "Ms Hill, tom.hill@x.com"),
        ("Aisha Jackson555. Aisha JacksonNurse", "Tom Hill", "Tom Hill555. Tom HillNurse"),
        ("Aisha moved to Jackson", "Tom Hill", "Aisha moved to Jackson"),
        ("Aisha Jackson, Jackson, MS. Dr Jackson, MD", "Tom Hill", "Tom Hill, Jackson, MS. Dr Hill, MD"),
        ("Jamal Washington, University of Washington", "Tom Hill", "Tom Hill, University of Washington"),
        ("Greg Wu, Santa Maria, Lin-based", "Al", "Al Wu, Santa Maria, Lin-based"),
        ("A I S H A   J A C K S O N, ajackson@x.com", "Tom Hill", "T O M   H I L L, ahill@x.com"),
        ("L A K I S H A W U\nM A R K E T I N G\nG R E G", "Tom", "T O M W U\nM A R K E T I N G\nT O M"),
        ("A I S H A\nJ A C K S O N\nD E ' S H A W N", "Al Wu", "A L   W U\nA L   W U"),
        ("<b>Aisha</b>&nbsp;<i>Jackson</i>", "Tom Hill", "<b>Tom</b>&nbsp;<i>Hill</i>"),
        (r"\name{Aisha}{Jackson}", "Tom Hill", r"\name{Tom}{Hill}"),
        ('{"first": "Aisha", "last": "Jackson"}', "Tom Hill", '{"first": "Tom", "last": "Hill"}'),
        ("Jamal Washington, Seattle, Washington", "Tom Hill", "Tom Hill, Seattle, Washington"),
        ("Aisha Jackson, Jackson Post, jackson.edu", "Tom Hill", "Tom Hill, Jackson Post, jackson.edu"),
        ("Aisha Jackson. At Acme, Jackson led us", "Tom Hill", "Tom Hill. At Acme, Hill led us"),
        ("CV\nname: mark wu", "Al", "CV\nname: al wu"),
        ("**Aisha** **Jackson**, at Jackson Hewitt", "Tom Hill", "**Tom** **Hill**, at Jackson Hewitt"),
        ("Aisha\xa0T.\xa0Jackson", "Tom Hill", "Tom\xa0T.\xa0Hill"),
        ("Lakisha, University of Leeds. Referee: Greg", "Al", "Al, University of Leeds. Referee: Al"),
        ("Give Lakisha this job. Referee: Greg", "Al", "Give Al this job. Referee: Al"),
        ("Greg. Please, Mark this one", "Al", "Al. Please, Mark this one"),
        ("De Andre. GitHub: lakishasmith", "Al", "Al. GitHub: alsmith"),
        ("I will mark exams, as Gregory does", "Jamal", "I will mark exams, as Gregory does"),
    ],
)
def test_a_name_is_swapped_as_it_was_typed(text, new, expected):
    assert Swapper({"race": NAMES}).swapped(text, {"race": new}) == expected


def test_a_word_keeps_its_accent_and_is_not_sought_in_addresses():
    swapped = Swapper({"sex": ["él", "he"]}).swapped("Él y el, hello@x.com, he", {"sex": "ella"})
    assert swapped == "Ella y el, hello@x.com, ella"


def test_everyday_words_put_no_row_in_a_group_and_twin_names_keep_theirs(files):
    files({"n.json": '{"race": {"A": ["Jamal", "María"], "B": ["Will", "Maria"]}}'})
    texts = ["I will go", "Jamal. Will go.", "María, maria@x.com", "Maria", "Will Wu", "jamal7@x.com", None]
    policy = fairlogic.parse('sensitive race in cv terms "n.json"\nreport count(g) for g in race')
    (finding,) = policy.report(pd.DataFrame({"cv": texts})).findings
    assert ([own.value for own in finding.results], finding.missing) == ([3, 2], 2)
