"""Reads a torch module by the operations that it runs, whatever its classes are called."""

from __future__ import annotations

import pickle
import random
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.predictors.libraries.networks import check_full_precision
from fairlogic.predictors.reading.parts import Layers, Parts, alone

# These reach a tensor's memory, or change the module, with no ATen operation.
_UNSEEN_BY_TRACING = ("tolist", "SetAttr", "data")


def read_module(predictor: Any) -> Parts:
    """A module that does the same to each row, for each size of batch that is tried."""
    from fairlogic.predictors.libraries.torch.tracing import traced

    module = predictor.model
    if predictor.columns is None:
        raise Unreadable("a torch module that has answered no rows")
    if any(tensor.device.type != "cpu" for tensor in (*module.parameters(), *module.buffers())):
        raise Unreadable("a torch module that is not dense and on the CPU")
    check_full_precision()
    _check_hooks(module)
    _check_scripts(module)
    dtype = predictor.tensor(np.zeros(0)).dtype
    with _left_as_it_was(module), predictor.evaluating():
        first, *others = (
            traced(predictor.forward, rows, predictor.columns, dtype).as_output()
            for rows in predictor.batch_sizes
        )
    if any(_summary(other) != _summary(first) for other in others):
        raise Unreadable("a torch module whose operations depend on the size of its batch")
    return alone("torch", first)


def _check_hooks(module: Any) -> None:
    """torch's own hooks check an exported module's input, or work out a weight, and are traced."""
    from torch.nn.modules import module as shared

    hooks = [*shared._global_forward_hooks.values(), *shared._global_forward_pre_hooks.values()]
    for inner in module.modules():
        hooks += [*inner._forward_hooks.values(), *inner._forward_pre_hooks.values()]
    if any(not getattr(hook, "__module__", "").startswith("torch.") for hook in hooks):
        raise Unreadable("a torch module with a hook")


def _check_scripts(module: Any) -> None:
    for inner in module.modules():
        graph = str(inner.inlined_graph) if _has_script(inner) else ""
        if unseen := [name for name in _UNSEEN_BY_TRACING if f"prim::{name}" in graph]:
            raise Unreadable(f"the TorchScript operation {unseen[0]}")


def _has_script(module: Any) -> bool:
    return hasattr(module, "_c") and bool(module._c._has_method("forward"))


def _summary(network: Layers) -> object:
    """All that its answers depend on, in a form that can be compared."""
    columns = [source.column for feed in network.own_steps for source in feed.sources]
    arrays = (own for layer in network.layers for own in (layer.weights, layer.sizes, layer.biases))
    return columns, network.gives, network.is_single_precision, [own.tobytes() for own in arrays]


@contextmanager
def _left_as_it_was(module: Any) -> Iterator[None]:
    """A module may keep a tensor, which must not be a traced one. It may not count calls, or draw lots."""
    kept = [(vars(inner), dict(vars(inner))) for inner in module.modules()]
    state = _plain_state(module)
    generators = pickle.dumps((random.getstate(), np.random.get_state()))
    try:
        yield
        if _plain_state(module) != state:
            raise Unreadable("a torch module that changes its own attributes as it answers")
        if pickle.dumps((random.getstate(), np.random.get_state())) != generators:
            raise Unreadable("a torch module that draws random numbers")
    finally:
        for attributes, before in kept:
            attributes.clear()
            attributes.update(before)


def _plain_state(module: Any) -> list[tuple[str, object]]:
    """The attributes with which a module could count its calls."""
    attributes = [pair for inner in module.modules() for pair in vars(inner).items()]
    plain = [(name, repr(value)) for name, value in attributes if isinstance(value, int | float | str)]
    return [*plain, *((name, len(value)) for name, value in attributes if isinstance(value, list | dict))]
