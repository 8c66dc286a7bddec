"""Tunes Keras and torch networks with Adam. The weights that read a hidden input are held at 0."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from fairlogic.language.diagnostics import error
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.retraining.examples import Examples, Twins, differing_features
from fairlogic.runtime.arrays import Flags

# A network is tuned for this many steps, with a rate of learning that falls to 0.
_STEPS = 2000
_BATCH = 512
_RATE = 3e-3


def _steps(examples: Examples) -> int:
    return min(_STEPS, 120 * -(-len(examples.classes) // _BATCH))


def tune_keras(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    """A copy of a Keras model, tuned from its weights."""
    import keras

    model = _keras_copy(predictor, examples)
    held = []
    twins = examples.twins and (predictor.tensors(examples.twins[0]), predictor.tensors(examples.twins[1]))
    for kernel, is_hidden in _kernels_to_hold(model, twins) if twins else ():
        held.append((kernel, kernel.constraint))
        kernel.constraint = partial(keras.ops.multiply, (~is_hidden[:, None]).astype(kernel.dtype))
        kernel.assign(kernel.constraint(kernel))
    losses = keras.losses
    loss = losses.BinaryCrossentropy if reading.width == 1 else losses.SparseCategoricalCrossentropy
    rate = keras.optimizers.schedules.CosineDecay(_RATE, _steps(examples))
    model.compile(
        keras.optimizers.Adam(rate),
        loss(from_logits=reading.gives == "logits"),
        steps_per_execution=50,
    )
    order = np.random.default_rng(examples.seed).integers(
        len(examples.classes), size=_steps(examples) * _BATCH
    )
    given = keras.tree.map_structure(lambda values: values[order], predictor.tensors(examples.given))
    weights = None if examples.weights is None else examples.weights[order]
    model.fit(
        given, examples.classes[order], sample_weight=weights, batch_size=_BATCH, shuffle=False, verbose=0
    )
    for kernel, constraint in held:
        kernel.constraint = constraint
    return model


def tune_torch(predictor: Any, reading: OutputReading, examples: Examples) -> Any:
    """A copy of a torch module, tuned from its weights."""
    import torch
    from torch.nn import functional

    model = copy.deepcopy(predictor.model)
    inputs = predictor.tensor(examples.given)
    classes = torch.tensor(examples.classes.astype(np.int64), device=inputs.device)
    weights = predictor.tensor(np.ones(len(classes)) if examples.weights is None else examples.weights)
    is_hidden = differing_features(*examples.twins) if examples.twins else np.zeros(inputs.shape[1], bool)
    first_layers = [own for own in model.parameters() if own.dim() == 2 and own.shape[1] == len(is_hidden)]
    hidden = np.flatnonzero(is_hidden).tolist()
    optimiser = torch.optim.Adam(model.parameters(), _RATE, foreach=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, _steps(examples))
    with torch.random.fork_rng():
        torch.manual_seed(examples.seed)
        model.train()
        for batch in torch.randint(len(classes), (_steps(examples), _BATCH)):
            output = model(inputs[batch]).reshape(_BATCH, -1)
            if reading.gives == "logits":
                logits = torch.cat([torch.zeros_like(output), output], 1) if reading.width == 1 else output
            else:
                chances = torch.cat([1 - output, output], 1) if reading.width == 1 else output
                logits = chances.clamp(min=1e-7).log()
            optimiser.zero_grad()
            loss: Any = (
                functional.cross_entropy(logits, classes[batch], reduction="none") * weights[batch]
            ).mean()
            loss.backward()
            optimiser.step()
            schedule.step()
            for layer in first_layers if hidden else ():
                layer.data[:, hidden] = 0
    return model.train(predictor.model.training)


def _keras_copy(predictor: Any, examples: Examples) -> Any:
    import keras

    model = keras.models.clone_model(predictor.model)
    model.set_weights(predictor.model.get_weights())
    layers = list(model.layers)
    for layer in layers:
        layers += getattr(layer, "layers", ())
        # A layer such as Normalization computes with values that it takes from its weights only now.
        if hasattr(layer, "finalize_state"):
            layer.finalize_state()
    rows = predictor.tensors(examples.given[:_BATCH])
    if not np.allclose(model.predict_on_batch(rows), predictor.model.predict_on_batch(rows), atol=1e-5):
        raise error(f"the model {predictor.name} cannot be trained again: a copy of it answers differently")
    return model


def _kernels_to_hold(model: Any, twins: Twins) -> Iterator[tuple[Any, Flags]]:
    """Each dense kernel that reads a hidden input, with those of its rows that do.

    The caller sets them to 0 before the next is looked for.
    """
    import keras

    if isinstance(twins[0], np.ndarray):
        is_hidden = differing_features(*twins)
        for weights in model.weights:
            if len(weights.shape) == 2 and weights.shape[0] == len(is_hidden):
                yield weights, is_hidden
        return
    for layer in model.layers:
        if isinstance(layer, keras.layers.Dense):
            before = keras.Model(model.input, layer.input)
            yield layer.kernel, differing_features(*(before.predict_on_batch(rows) for rows in twins))
