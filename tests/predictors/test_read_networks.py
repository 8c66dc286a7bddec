"""Dense networks as forms: each library's endings, and scikit-learn's and ONNX's own ways."""

from itertools import product

import numpy as np
import pytest
from dense_networks import BUILDERS, as_mlp, as_onnx, onnx_chain, random_layers
from read_models import AMOUNTS, LABELS, MIXED, NUMBERS, check_reading, read, refused_part
from sampling import sample_of
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, MinMaxScaler, OneHotEncoder, StandardScaler

from fairlogic.predictors.reading.responses import ResponseCut

pytestmark = pytest.mark.filterwarnings("ignore")
SMALL = {"hidden_layer_sizes": (5, 4), "max_iter": 15, "learning_rate_init": 0.05, "random_state": 0}
DEEP_LEARNING = ["keras", "torch", "onnx"]
LAYERS = random_layers(3, 6, 5, 1)
PAIR = random_layers(3, 6, 2)


def built(library, *arguments):
    pytest.importorskip({"mlp": "sklearn"}.get(library, library))
    return BUILDERS[library](*arguments)


ENDINGS = {
    "sigmoid": (LAYERS, "sigmoid", "", "logistic"),
    "logit": (LAYERS, None, "logits", "logistic"),
    "number": (LAYERS, None, "", "identity"),
    "one layer": (random_layers(3, 1), None, "values", "identity"),
    "softmax": (PAIR, "softmax", "", "logistic"),
    "log-softmax": (PAIR, "log_softmax", "", "logistic"),
    "two logits": (PAIR, None, "", "logistic"),
}


@pytest.mark.parametrize(("library", "case"), sample_of(list(product(DEEP_LEARNING, ENDINGS)), 9))
def test_each_ending(library, case):
    layers, ending, gives, link = ENDINGS[case]
    network = check_reading(built(library, layers, ending), link, gives).neutral
    assert len(network.layers) == len(layers)
    assert network.slack == (1e-5 if link == "logistic" else 0)


@pytest.mark.parametrize("library", DEEP_LEARNING)
def test_endings_that_are_no_logistic_of_one_sum(library):
    near_half = [(np.full((3, 1), 0.01), [0.5])]
    assert "taken as probabilities" in refused_part(built(library, near_half, None), "probabilities")
    assert "taken as values" in refused_part(built(library, LAYERS, "sigmoid"), "values")
    assert refused_part(built(library, PAIR, "sigmoid")) == "a sigmoid of 2 units"
    assert refused_part(built(library, random_layers(3, 3), "softmax")) == "a softmax of 3 units"


@pytest.mark.parametrize("library", BUILDERS)
def test_a_blank_is_refused_even_where_its_weights_are_zero(library):
    model = built(library, [(np.array([[1.0], [0], [-1]]), [0.0])], "sigmoid")
    assert read(model)[1].neutral.sources == (0, 2)
    assert refused_part(model, blank=["b"]) == "a network that may get NaN for `b`"


def test_large_weights_lower_the_limits():
    layers = [(weights * 1e5, biases) for weights, biases in LAYERS]
    tested, reading = read(built("onnx", layers, None), "values")
    assert 1e15 <= reading.limits["a"] <= 1e22
    corners = reading.limits["a"] * np.sign(NUMBERS.to_numpy())
    assert np.isfinite(tested.predictor.answer(corners, True).prediction).all()


def test_a_cut_of_the_score():
    reading = check_reading(as_mlp(LAYERS), "logistic", cut=ResponseCut("chance", 0.8))
    assert reading.response.shift == pytest.approx(-np.log(4))


@pytest.mark.parametrize(
    ("model", "link"),
    [
        (MLPClassifier(**SMALL), "logistic"),
        (MLPClassifier(activation="identity", **SMALL), "logistic"),
        (FixedThresholdClassifier(MLPClassifier(**SMALL), threshold=0.7), "logistic"),
        (CalibratedClassifierCV(MLPClassifier(**SMALL), ensemble=False, cv=2), "logistic"),
        (MLPRegressor(**SMALL), "identity"),
        (MLPRegressor(loss="poisson", **SMALL), "log"),
    ],
)
def test_a_perceptron_behind_a_pipeline(model, link):
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(add_indicator=True), StandardScaler()), ["a", "b"]),
        (KBinsDiscretizer(3), ["c"]),
        (OneHotEncoder(handle_unknown="ignore"), ["job"]),
    )
    pipeline = make_pipeline(columns, model).fit(MIXED, LABELS if link == "logistic" else AMOUNTS)
    check_reading(pipeline, link, rows=MIXED, blank=["a", "job"], width=1e-4)


def test_a_perceptron_in_single_precision():
    rows = NUMBERS.astype(np.float32)
    check_reading(MLPRegressor(**SMALL).fit(rows, AMOUNTS), "identity", rows=rows)


def test_perceptrons_that_are_refused():
    def part(model, labels=LABELS):
        return refused_part(model.fit(NUMBERS, labels))

    assert part(MLPClassifier(activation="tanh", **SMALL)) == "MLPClassifier with the activation tanh"
    assert part(MLPClassifier(**SMALL), MIXED.job) == "MLPClassifier with 3 classes"
    assert "averages MLPClassifier" in part(VotingClassifier([("a", MLPClassifier(**SMALL))], voting="soft"))
    assert "an average of MLPClassifier" in part(CalibratedClassifierCV(MLPClassifier(**SMALL), cv=2))
    patched = as_mlp(LAYERS)
    patched._forward_pass_fast = lambda rows, check_input=True: np.zeros((len(rows), 1))
    assert refused_part(patched) == "MLPClassifier whose `_forward_pass_fast` was replaced"


@pytest.mark.parametrize("zipmap", [True, False])
def test_a_converted_pipeline(zipmap):
    skl2onnx = pytest.importorskip("skl2onnx")
    rows = MIXED.astype({"a": np.float32, "b": np.float32})
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), StandardScaler()), ["a"]),
        (MinMaxScaler(), ["b"]),
        (OneHotEncoder(drop="first"), ["c", "job"]),
    )
    labels = np.array(["no", "yes"])[LABELS] if zipmap else LABELS
    model = make_pipeline(columns, MLPClassifier(**SMALL)).fit(rows, labels)
    converted = skl2onnx.to_onnx(model, rows[:1], options={"zipmap": zipmap})
    check_reading(converted, "logistic", rows=rows, blank=["a"], width=5e-3)


def test_a_converted_regressor():
    skl2onnx = pytest.importorskip("skl2onnx")
    rows = NUMBERS.to_numpy(np.float32)
    model = make_pipeline(SimpleImputer(), StandardScaler(), MLPRegressor(**SMALL)).fit(rows, AMOUNTS)
    check_reading(skl2onnx.to_onnx(model, rows[:1]), "identity", "values", blank=["c"])


THREE = np.float32([0.5, 2, 3])
LAST = [("MatMul", [THREE[:, None]], {}), ("Sigmoid", [], {})]


def test_onnx_operators_that_scale_and_reshape():
    pytest.importorskip("onnx")
    steps = [
        ("Sub", [THREE], {}),
        ("Div", [THREE], {}),
        ("Unsqueeze", [np.array([1])], {}),
        ("Flatten", [], {}),
        ("BatchNormalization", [THREE, -THREE, -THREE, THREE], {"epsilon": 0.1}),
        ("Relu", [], {}),
        ("Gemm", [random_layers(3, 3)[0][0], THREE], {"alpha": 0.5, "beta": -0.1, "transB": 1}),
        ("Reshape", [np.array([0, -1])], {}),
    ]
    check_reading(onnx_chain([*steps, *LAST], 3), "logistic")


@pytest.mark.parametrize(
    ("steps", "part"),
    [
        ([("Tanh", [], {})], "the ONNX operator Tanh"),
        ([("Relu", [], {}), ("Add", ["t0"], {})], "a skip connection"),
        ([("Cast", [], {"to": 10}), ("Cast", [], {"to": 1})], "a network that computes in float16"),
        ([("Cast", [], {"to": 7}), ("Cast", [], {"to": 1})], "a network that computes in int64"),
        ([("Reshape", [np.array([3, -1])], {}), ("Reshape", [np.array([-1, 3])], {})], "across its rows"),
        ([("Sigmoid", [], {})], "a sigmoid of 3 units"),
    ],
)
def test_onnx_graphs_that_are_refused(steps, part):
    pytest.importorskip("onnx")
    assert part in refused_part(onnx_chain([*steps, *LAST], 3))


def test_an_onnx_session_with_a_patched_method():
    onnxruntime = pytest.importorskip("onnxruntime")
    session = onnxruntime.InferenceSession(as_onnx(LAYERS).SerializeToString())
    run = session.run
    session.run = lambda *arguments: [1 - run(*arguments)[0]]
    assert refused_part(session) == "InferenceSession whose `run` was replaced"
