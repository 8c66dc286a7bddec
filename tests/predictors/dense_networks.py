"""One small network in each library, from a list of (weights, biases) with weights by input and output.

There is a ReLU after each layer but the last. `ending` is "sigmoid", "softmax", "log_softmax" or None.
"""

import warnings
from itertools import pairwise

import numpy as np


def random_layers(*widths, seed=0):
    rng = np.random.default_rng(seed)
    return [
        (np.float32(rng.normal(size=(before, after)) / before**0.5), np.float32(rng.normal(size=after) / 2))
        for before, after in pairwise(widths)
    ]


def as_mlp(layers, ending="sigmoid", columns=None):
    """An `MLPClassifier` or, with no ending, an `MLPRegressor`. With `columns`, it names its inputs."""
    import pandas as pd
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    kind = {"sigmoid": MLPClassifier, None: MLPRegressor}[ending]
    model = kind(hidden_layer_sizes=[len(biases) for _, biases in layers[:-1]], max_iter=1, random_state=0)
    rows = np.zeros((2, len(layers[0][0])))
    with warnings.catch_warnings(action="ignore"):
        model.fit(rows if columns is None else pd.DataFrame(rows, columns=columns), [0, 1])
    model.coefs_ = [np.array(weights, np.float64) for weights, _ in layers]
    model.intercepts_ = [np.array(biases, np.float64) for _, biases in layers]
    return model


def as_keras(layers, ending="sigmoid"):
    import keras

    activations = [*["relu"] * (len(layers) - 1), ending]
    dense = [
        keras.layers.Dense(len(biases), own) for (_, biases), own in zip(layers, activations, strict=True)
    ]
    model = keras.Sequential([keras.Input((len(layers[0][0]),)), *dense])
    model.set_weights([np.array(numbers, np.float32) for layer in layers for numbers in layer])
    return model


def as_torch(layers, ending="sigmoid"):
    import torch
    from torch import nn

    modules = []
    for weights, biases in layers:
        linear = nn.Linear(*np.shape(weights))
        state = {"weight": np.float32(weights).T, "bias": np.float32(biases)}
        linear.load_state_dict({name: torch.tensor(numbers) for name, numbers in state.items()})
        modules += [linear, nn.ReLU()]
    last = {
        "sigmoid": [nn.Sigmoid()],
        "softmax": [nn.Softmax(1)],
        "log_softmax": [nn.LogSoftmax(1)],
        None: [],
    }
    return nn.Sequential(*modules[:-1], *last[ending])


def as_onnx(layers, ending="sigmoid"):
    steps = []
    for weights, biases in layers:
        steps += [("Gemm", [np.float32(weights), np.float32(biases)], {}), ("Relu", [], {})]
    last = [(ending.title().replace("_", ""), [], {})] if ending else []
    return onnx_chain([*steps[:-1], *last], len(layers[0][0]))


def onnx_chain(steps, columns):
    """A step is an operator, its further inputs, and its attributes. Step n reads the tensor "t{n}"."""
    from onnx import TensorProto, helper, numpy_helper

    nodes = []
    constants = []
    for number, (operator, inputs, attributes) in enumerate(steps):
        names = [own if isinstance(own, str) else f"c{number}_{at}" for at, own in enumerate(inputs)]
        pairs = zip(inputs, names, strict=True)
        constants += [numpy_helper.from_array(own, name) for own, name in pairs if own is not name]
        nodes.append(helper.make_node(operator, [f"t{number}", *names], [f"t{number + 1}"], **attributes))
    given = helper.make_tensor_value_info("t0", TensorProto.FLOAT, [None, columns])
    output = helper.make_tensor_value_info(f"t{len(steps)}", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "network", [given], [output], constants)
    return helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 17)])


BUILDERS = {"mlp": as_mlp, "keras": as_keras, "torch": as_torch, "onnx": as_onnx}
