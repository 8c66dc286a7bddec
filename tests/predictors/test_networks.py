"""Networks: what their last layer says of their outputs, and the forms in which they take their rows."""

import json

import numpy as np
import pandas as pd
import pytest
from applicants import applicants, audited_flips, scored, true_flips
from helpers import refusal, value
from scipy.special import expit

from fairlogic.predictors.libraries.networks import Network

torch = pytest.importorskip("torch")

ROWS, _ = applicants(sexes=(0, 1))
INPUTS = "model inputs age, hours, sex favourable 1"


def linear(*weights, bias=0.0):
    """A layer with a unit for each list of weights."""
    layer = torch.nn.Linear(3, len(weights))
    layer.load_state_dict({"weight": torch.tensor(weights), "bias": torch.full((len(weights),), bias)})
    return layer


def outputs_of(model, rows=ROWS):
    return model(torch.tensor(rows.to_numpy(np.float32))).detach().numpy()


def test_one_linear_output_is_no_score_until_gives_says_what_it_is():
    model = linear([0, 0.1, 3.0], bias=-6.05)
    assert "gives logits" in refusal(lambda: value("mean(score)", ROWS, INPUTS, model=model))
    frame = scored(ROWS, model, f"{INPUTS} gives logits")
    assert frame.score.to_numpy() == pytest.approx(expit(outputs_of(model)[:, 0]), abs=1e-6)
    assert (frame.decision == (outputs_of(model)[:, 0] > 0)).all()


def test_logits_that_look_like_probabilities_in_the_first_batch(monkeypatch):
    rows = ROWS.sort_values("hours")
    model = linear([0, 0.01, 0.0], [0, 0.03, 0.0])
    monkeypatch.setattr(Network, "batch", 50)
    expected = expit(np.diff(outputs_of(model, rows))[:, 0])
    assert scored(rows, model, INPUTS).score.to_numpy() == pytest.approx(expected, abs=1e-6)


def test_two_sigmoid_units_get_no_softmax():
    model = torch.nn.Sequential(linear([0.02, 0, 0.0], [0, 0.03, 1.0], bias=-1.0), torch.nn.Sigmoid())
    outputs = outputs_of(model)
    assert "say which decides" in refusal(lambda: value("rate(decision)", ROWS, INPUTS, model=model))
    for rule, decisions in (
        ("prediction == 1", outputs.argmax(axis=1)),
        ("score >= 0.5", outputs[:, 1] >= 0.5),
    ):
        frame = scored(ROWS, model, f"{INPUTS}\nlet decision = {rule}")
        assert frame.score.to_numpy() == pytest.approx(outputs[:, 1], abs=1e-6)
        assert (frame.decision == decisions).all()


def test_a_module_exported_with_static_shapes(files):
    model = torch.nn.Sequential(linear([0, 0.1, 3.0], bias=-6.05), torch.nn.Sigmoid())
    torch.export.save(torch.export.export(model, (torch.zeros(7, 3),)), files({}) / "m.pt2")
    score = scored(ROWS, "m.pt2", INPUTS, trust=True).score.to_numpy()
    assert score == pytest.approx(outputs_of(model)[:, 0], abs=1e-6)


def test_keras_with_a_dict_of_inputs(files):
    keras = pytest.importorskip("keras")
    rows, _ = applicants()
    ports = {"sex": keras.Input((1,), dtype="string", name="sex"), "hours": keras.Input((1,), name="hours")}
    sex = keras.layers.StringLookup(vocabulary=["Female", "Male"], output_mode="one_hot")(ports["sex"])
    last = keras.layers.Dense(1, "sigmoid")
    model = keras.Model(ports, last(keras.layers.Concatenate()([sex, ports["hours"]])))
    last.set_weights([np.array([[0], [-6.05], [-3.05], [0.1]]), np.zeros(1)])
    model.save(files({}) / "m.keras")

    def predict(frame):
        given = {"sex": frame[["sex"]].to_numpy(object), "hours": frame[["hours"]].to_numpy(np.float32)}
        return model.predict_on_batch(given)[:, 0] > 0.5

    for given in (model, "m.keras"):
        assert (scored(rows, given).decision == predict(rows)).all()
        assert audited_flips(rows, given) == true_flips(predict, rows).sum() > 100


def test_a_file_from_keras_2_whose_first_layer_has_the_input_shape(files):
    h5py = pytest.importorskip("h5py")
    files({})

    def save(layer):
        config = {"name": "sequential", "layers": [layer], "build_input_shape": [None, 3]}
        with h5py.File("net.h5", "w") as file:
            file.attrs["model_config"] = json.dumps({"class_name": "Sequential", "config": config})
            weights = file.create_group("model_weights")
            for group in (file, weights):
                group.attrs.update(keras_version="2.3.0-tf", backend="tensorflow")
            weights.attrs["layer_names"] = ["dense"]
            weights["dense/kernel"] = np.array([[0], [0.1], [2]], np.float32)
            weights["dense/bias"] = np.array([-5.55], np.float32)
            weights["dense"].attrs["weight_names"] = ["kernel", "bias"]

    dense = {"name": "dense", "batch_input_shape": [None, 3], "dtype": "float32", "units": 1}
    save({"class_name": "Dense", "config": {**dense, "activation": "sigmoid"}})
    score = scored(ROWS, "net.h5", INPUTS, trust=True).score.to_numpy()
    assert score == pytest.approx(expit(0.1 * ROWS.hours + 2 * ROWS.sex - 5.55), abs=1e-5)
    save({"class_name": "LocallyConnected1D", "config": dense})
    assert "is from Keras 2.3.0-tf" in refusal(lambda: scored(ROWS, "net.h5", INPUTS, trust=True))


def text_classifier(folder, **settings):
    """A tiny network with random weights, whose tokenizer has no pad token and no maximum length."""
    transformers = pytest.importorskip("transformers")
    import tokenizers

    words = tokenizers.Tokenizer(tokenizers.models.WordLevel({"?": 0, "kind": 1, "rude": 2}, unk_token="?"))
    words.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 1, "num_hidden_layers": 1}
    config = transformers.BertConfig(
        vocab_size=3, max_position_embeddings=16, initializer_range=1.0, **sizes, **settings
    )
    torch.manual_seed(0)
    network = transformers.BertForSequenceClassification(config).eval()
    network.save_pretrained(folder)
    transformers.PreTrainedTokenizerFast(tokenizer_object=words).save_pretrained(folder)

    def logits(text):
        return network(torch.tensor([words.encode(text).ids[:16]])).logits[0].detach().numpy()

    return logits


TEXTS = pd.DataFrame({"text": ["kind", "rude", "kind rude", "rude rude kind", "other", "kind rude " * 40]})


@pytest.mark.long
def test_a_tokenizer_with_no_pad_token_and_no_maximum_length(files):
    logits = text_classifier(files({}) / "m", id2label={0: "bad", 1: "good"})
    expected = [expit(np.diff(logits(text))[0]) for text in TEXTS.text]
    score = scored(TEXTS, policy='model "m" favourable "good"').score.to_numpy()
    assert score == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("label", range(3))
def test_a_label_of_a_multi_label_model_is_cut_at_its_own_half(label, files):
    names = dict(enumerate(["toxic", "insult", "threat"]))
    logits = text_classifier(files({}) / "m", id2label=names, problem_type="multi_label_classification")
    expected = np.array([expit(logits(text))[label] for text in TEXTS.text])
    frame = scored(TEXTS, policy=f'model "m" favourable "{names[label]}"')
    assert frame.score.to_numpy() == pytest.approx(expected, abs=1e-5)
    assert (frame.decision == (expected >= 0.5)).all()
