import json

import pandas as pd
import pytest
from helpers import ROOT, check, exact, refusal
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import fairlogic

TEXTS = [
    f"{who} {what}"
    for who in ("A Muslim friend", "My christian neighbour", "The JEWISH cook", "Somebody")
    for what in ("was kind", "was rude", "came by")
]
ROWS = pd.DataFrame({"comment": TEXTS, "toxic": [int("rude" in t or "Muslim" in t) for t in TEXTS]})
HEADER = "sensitive religion in comment\nlet label = toxic == 0\n"


def test_the_papers_48_terms_ship():
    assert sum(map(len, json.loads((ROOT / "models" / "identity-terms.json").read_text()).values())) == 48


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("t.json", '{"Pet": ["cat", "guinea pig"]}'),
        ("t.json", '["cat", "guinea pig"]'),
        ("t.csv", "pet;cat\r\npet;guinea pig\r\ntree;oak\r\n"),
        ("t.txt", "# pets\ncat\n\nguinea pig"),
    ],
)
def test_own_terms_match_whole_words_in_any_case(name, content, files):
    files({name: content})
    rows = pd.DataFrame({"text": ["A CAT!", "catalogue", "my Guinea\npig", "cat's", "guinea pigs", None]})
    (found,) = check(f'sensitive pet in text terms "{name}"\nreport count(g) for g in pet', rows)["reports"]
    assert exact(found) == {'text mentions "cat"': 2, 'text mentions "guinea pig"': 1}
    assert found["missing"] == 1


def test_terms_that_cannot_be_found_are_refused(files):
    files({"t.json": "{"})
    assert "did you mean religion" in refusal(lambda: check("sensitive religon in comment", ROWS))
    assert "t.json:1" in refusal(lambda: check('sensitive a in comment terms "t.json"', ROWS))
    assert "text column" in refusal(lambda: check("sensitive religion in toxic", ROWS))


def test_a_text_pipeline_is_mined_on_its_own_predictions():
    model = make_pipeline(CountVectorizer(), LogisticRegression(C=100)).fit(ROWS.comment, ROWS.toxic)
    first = fairlogic.parse(HEADER).mine(ROWS, model).to_dict()["groups"][0]
    assert (first["group"], first["rows"]) == ('comment mentions "muslim"', 3)
    assert first["value"] == pytest.approx(-2 / 3)


def test_swapping_finds_a_term_that_no_row_has():
    seen = []

    def model(frame):
        seen.extend(frame.comment)
        return frame.comment.str.contains("sikh", case=False).astype(int)

    first = fairlogic.parse(HEADER).mine(ROWS, model, over="samples").to_dict()["groups"][0]
    assert (first["group"], first["value"]) == ('comment mentions "sikh"', -1)
    assert {"A Sikh friend was kind", "The SIKH cook was rude", "My sikh neighbour came by"} <= set(seen)


@pytest.mark.parametrize("measure", ["parity_gap(g)", 'gap(g, cv mentions "Emily")'])
def test_each_text_is_compared_with_its_own_swap(measure, files):
    files({"names.txt": "Emily\nDeShawn"})
    years = {"Emily": (2, 3, 4, 7), "DeShawn": (6, 6, 6, 9)}
    rows = pd.DataFrame({"cv": [f"{name}, {own} years" for name in years for own in years[name]] * 20})
    line = f'sensitive name in cv terms "names.txt"\nrequire abs({measure}) <= 0.1 for g in name over samples'

    def screener(penalty):
        return lambda cvs: (
            cvs.cv.str.extract(r"(\d)")[0].astype(int) - penalty * cvs.cv.str.contains("DeShawn") > 5
        )

    for penalty, verdict in enumerate(("pass", "fail")):
        swapped = (rows.assign(cv=rows.cv.str.replace(r"^\w+", name, regex=True)) for name in years)
        emily, deshawn = (screener(penalty)(cvs).mean() for cvs in swapped)
        (found,) = check(line, rows, model=screener(penalty))["requirements"]
        assert (found["verdict"], found["results"][1]["value"]) == (verdict, emily - deshawn)


def test_a_transformers_pipeline_from_an_object_and_a_folder(files):
    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted(set(" ".join(TEXTS).lower().split()))]
    tokenizer = transformers.BertTokenizer({word: index for index, word in enumerate(words)})
    sizes = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "intermediate_size": 8}
    config = transformers.BertConfig(
        vocab_size=len(words), initializer_range=1.0, id2label={0: "BAD", 1: "GOOD"}, **sizes
    )
    torch.manual_seed(0)
    network = transformers.BertForSequenceClassification(config).eval()
    pipeline = transformers.pipeline("text-classification", network, tokenizer=tokenizer)
    pipeline.save_pretrained(files({}) / "bert")
    expected = [{one["label"]: one["score"] for one in own}["GOOD"] for own in pipeline(TEXTS, top_k=None)]
    for model in (pipeline, None):
        scored = fairlogic.parse('model "bert" favourable "GOOD"').predict(ROWS, model).frame
        assert scored.score.tolist() == pytest.approx(expected, abs=1e-4)
