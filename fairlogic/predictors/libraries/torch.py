"""The predictor for torch modules, scripted and exported ones too."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.predictors.libraries.networks import Ending, Network, in_fixed_batches
from fairlogic.predictors.protocol import Answers
from fairlogic.runtime.arrays import Indices

# Operations by the names that autograd gives them.
_ENDINGS: dict[str, Ending] = {
    "Sigmoid": "sigmoid",
    "Softmax": "softmax",
    **dict.fromkeys(["LogSoftmax", "Addmm", "Mm", "Mv", "Addmv", "NativeBatchNorm"], "linear"),
}
_KEEP_VALUES = (
    "Alias",
    "Clone",
    "ReshapeAlias",
    "Select",
    "Slice",
    "Squeeze",
    "ToCopy",
    "UnsafeView",
    "Unsqueeze",
    "View",
)


class TorchPredictor(Network):
    """A torch module that takes one matrix."""

    def __init__(self, model: Any, name: str) -> None:
        super().__init__(model if hasattr(model, "modules") else model.module(), name)
        self._example = _exported_input(self.model)

    def tensor(self, matrix: NDArray[Any]) -> Any:
        """The rows in the type and on the device of the model's weights."""
        import torch

        weights = (parameter for parameter in self.model.parameters() if parameter.is_floating_point())
        like = next(weights, torch.zeros(0))
        return torch.tensor(matrix, dtype=like.dtype, device=like.device)

    def examine(self, given: Any) -> None:
        """Autograd records the last operation, however the module is written."""
        import torch

        rows = given[np.arange(self._fixed_rows or 2) % len(given)]
        # TorchScript would otherwise fuse the operations into one.
        with _evaluating(self.model), torch.enable_grad(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            operation = self._forward(self.tensor(rows).requires_grad_().clone()).grad_fn
        while _name_of(operation) in _KEEP_VALUES:
            operation = operation.next_functions[0][0]
        self.note_ending(_ENDINGS.get(_name_of(operation)))

    def answer(self, given: Any, with_scores: bool) -> Answers:
        import torch

        def run(rows: Indices | slice) -> list[Any]:
            output = self._forward(self.tensor(given[rows])).cpu()
            # A module that squeezes its output leaves no dimension for a single row.
            output = output.reshape(1) if output.dim() == 0 else output
            return [(output.double() if output.is_floating_point() else output).numpy()]

        with _evaluating(self.model), torch.no_grad():
            (output,) = in_fixed_batches(run, len(given), self._fixed_rows)
        return Answers(output)

    def _forward(self, rows: Any) -> Any:
        output = self.model(rows)
        return getattr(output, "logits", output)

    @property
    def _fixed_rows(self) -> int | None:
        """The number of rows that the module was exported for, unless it takes any."""
        size = None if self._example is None else self._example.shape[0]
        return size if isinstance(size, int) else None


def _exported_input(module: Any) -> Any:
    """The example input that an exported module keeps, or None."""
    import torch

    if not isinstance(module, torch.fx.GraphModule):
        return None
    return next((node.meta.get("val") for node in module.graph.nodes if node.op == "placeholder"), None)


def _name_of(operation: Any) -> str:
    return type(operation).__name__.partition("Backward")[0]


@contextmanager
def _evaluating(model: Any) -> Iterator[None]:
    """Switches dropout off, and leaves the user's model as it was. An exported module has no `eval`."""
    training = [module for module in model.modules() if getattr(module, "training", False)]
    try:
        for module in training:
            module.training = False
        yield
    finally:
        for module in training:
            module.training = True
