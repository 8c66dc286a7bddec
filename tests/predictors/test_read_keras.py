"""Keras models as forms."""

import numpy as np
import pytest
from dense_networks import as_keras, random_layers
from read_models import MIXED, NUMBERS, check_reading, refused_part

keras = pytest.importorskip("keras")
layers = keras.layers
pytestmark = pytest.mark.filterwarnings("ignore")


def chain(*hidden):
    keras.utils.set_random_seed(0)
    return keras.Sequential([keras.Input((3,)), *hidden, layers.Dense(1, "sigmoid")])


def test_every_layer_as_an_object_and_from_files(tmp_path):
    normalisation = layers.Normalization()
    normalisation.adapt(NUMBERS.to_numpy() * 2 + 1)
    batch = layers.BatchNormalization()
    inner = keras.Sequential([layers.Dense(4, use_bias=False), batch, layers.ReLU(), layers.Dropout(0.5)])
    model = chain(
        normalisation,
        layers.Rescaling(2.0, -0.3),
        layers.GaussianNoise(1),
        inner,
        layers.Reshape((1, 4)),
        layers.Dense(5),
        layers.Flatten(),
        layers.Activation("relu"),
    )
    batch.set_weights(list(np.random.default_rng(0).uniform(0.3, 2, (4, 4))))
    check_reading(model, "logistic")
    for name in ("m.keras", "m.h5"):
        model.save(tmp_path / name)
        check_reading(str(tmp_path / name), "logistic", trust=True)


def test_a_mean_that_cancels_is_within_the_bounds():
    model = chain(layers.Rescaling(1.0, 1e4), layers.Normalization(mean=1e4, variance=1.0))
    check_reading(model, "logistic", width=0.2)


def test_a_regression_that_ends_in_a_relu():
    check_reading(as_keras(random_layers(3, 4, 1, seed=3), "relu"), "identity", "values")


@pytest.mark.parametrize("is_nested", [False, True])
def test_a_named_input_for_each_column(is_nested):
    keras.utils.set_random_seed(0)
    types = {"job": "string", "a": "float32", "b": "float32", "c": "int64"}
    ports = {name: keras.Input((1,), dtype=dtype, name=name) for name, dtype in types.items()}
    features = layers.Concatenate()(
        [
            layers.Normalization(mean=0.5, variance=2.0)(ports["a"]),
            layers.CategoryEncoding(4, "one_hot")(
                layers.StringLookup(vocabulary=["cook", "vet"])(ports["job"])
            ),
            ports["b"],
            layers.IntegerLookup(vocabulary=[1, 2, 9], output_mode="multi_hot")(ports["c"]),
        ]
    )
    if is_nested:
        features = keras.Model(ports, features)(ports)
    model = keras.Model(ports, layers.Dense(1, "sigmoid")(layers.Dense(4, "relu")(features)))
    reading = check_reading(model, "logistic", rows=MIXED, blank=["job"])
    assert reading.neutral.axes[3].values.to_list() == ["clerk", "cook", "nurse", "vet", None]
    assert refused_part(model, rows=MIXED, blank=["c"]) == "a network that may get NaN for `c`"


def test_an_input_of_whole_numbers_is_limited_to_its_type():
    ports = [keras.Input((1,), dtype="int32" if name == "c" else "float32", name=name) for name in "abc"]
    keras.utils.set_random_seed(0)
    model = keras.Model(ports, layers.Dense(1)(layers.Concatenate()(ports)))
    assert check_reading(model, "identity").limits["c"] == 1e9


class Dense(layers.Dense):
    pass


def relu(x):
    return keras.ops.abs(x)


def patched():
    model = chain(layers.Dense(2))
    model.layers[0].call = lambda inputs, training=None: inputs[:, :2]
    return model


def with_own_function():
    model = chain()
    model.predict_function = lambda data: keras.ops.full((len(data[0][0]), 1), 0.3)
    return model


def functional(hidden):
    given = keras.Input((3,))
    return keras.Model(given, layers.Dense(1, "sigmoid")(hidden(given)))


def quantised():
    model = chain(layers.Dense(2))
    model.quantize("int8")
    return model


@pytest.mark.parametrize(
    ("make", "part"),
    [
        (lambda: chain(layers.Dense(2, "tanh")), "the activation tanh"),
        (lambda: chain(layers.Dense(2, relu)), "an activation relu that is not Keras's own"),
        (lambda: chain(layers.ReLU(max_value=6)), "the layer ReLU with `max_value`"),
        (lambda: chain(layers.ReLU(negative_slope=0.1)), "the layer ReLU with `negative_slope`"),
        (lambda: chain(layers.Dense(2, layers.ReLU(threshold=1))), "the layer ReLU with `threshold`"),
        (lambda: chain(layers.LayerNormalization()), "the layer LayerNormalization"),
        (lambda: chain(Dense(2)), "the layer Dense"),
        (lambda: chain(layers.Dense(2, lora_rank=1)), "the layer Dense with LoRA"),
        (lambda: chain(layers.Dense(2, dtype="mixed_float16")), "in the precision mixed_float16"),
        (quantised, "in the precision int8_from_float32"),
        (patched, "Dense whose `call` was replaced"),
        (with_own_function, "whose `predict_function` was replaced"),
        (lambda: functional(lambda x: layers.Dropout(1e-9)(x, training=True)), "called with `training`"),
        (lambda: functional(lambda x: layers.Add()([x, layers.ReLU()(x)])), "the layer Add"),
        (lambda: functional(lambda x: layers.Concatenate()([x, layers.ReLU()(x)])), "a skip connection"),
    ],
)
def test_refusals(make, part):
    assert part in refused_part(make())
