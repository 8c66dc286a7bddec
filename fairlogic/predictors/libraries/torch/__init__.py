"""torch: the predictor for its modules, scripted and exported ones too, its files, and tuning."""

from __future__ import annotations

import copy
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fairlogic.predictors.libraries.networks import (
    TUNING_BATCH,
    TUNING_RATE,
    Ending,
    Network,
    in_fixed_batches,
    only_weights,
    tuning_steps,
)
from fairlogic.predictors.libraries.torch.modules import read_module
from fairlogic.predictors.library import Library
from fairlogic.predictors.model_files import FileForm, ModelFile
from fairlogic.predictors.outputs import OutputReading
from fairlogic.predictors.protocol import Answers, base_classes
from fairlogic.predictors.reading.parts import Readers
from fairlogic.predictors.retraining import Examples, Retraining, differing_features
from fairlogic.runtime.arrays import Indices

# Operations by the names that autograd gives them.
_ENDINGS: dict[str, Ending] = {
    "Sigmoid": "sigmoid",
    "Softmax": "softmax",
    **dict.fromkeys(["LogSoftmax", "Addmm", "Mm", "Mv", "Addmv", "NativeBatchNorm"], "linear"),
}
_KEEP_VALUES = (
    *("Alias", "Clone", "ReshapeAlias", "Select", "Slice"),
    *("Squeeze", "ToCopy", "UnsafeView", "Unsqueeze", "View"),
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

        super().examine(given)
        rows = given[np.arange(self._fixed_rows or 2) % len(given)]
        # TorchScript would otherwise fuse the operations into one.
        with self.evaluating(), torch.enable_grad(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            operation = self.forward(self.tensor(rows).requires_grad_().clone()).grad_fn
        while _name_of(operation) in _KEEP_VALUES:
            operation = operation.next_functions[0][0]
        self.note_ending(_ENDINGS.get(_name_of(operation)))

    def answer(self, given: Any, with_scores: bool) -> Answers:
        import torch

        def run(rows: Indices | slice) -> list[Any]:
            output = self.forward(self.tensor(given[rows])).cpu()
            # A module that squeezes its output leaves no dimension for a single row.
            output = output.reshape(1) if output.dim() == 0 else output
            return [(output.double() if output.is_floating_point() else output).numpy()]

        with self.evaluating(), torch.no_grad():
            (output,) = in_fixed_batches(run, len(given), self._fixed_rows)
        return Answers(output)

    def forward(self, rows: Any) -> Any:
        """The module's output for a tensor."""
        output = self.model(rows)
        return getattr(output, "logits", output)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Switches dropout off, and leaves the user's model as it was. An exported module has no `eval`."""
        training = [module for module in self.model.modules() if getattr(module, "training", False)]
        try:
            for module in training:
                module.training = False
            yield
        finally:
            for module in training:
                module.training = True

    @property
    def batch_sizes(self) -> list[int]:
        """Sizes that show whether the module heeds the size of its batch. An exported one cannot branch."""
        if self._fixed_rows:
            return [self._fixed_rows]
        return [2, 3] if self._example is not None else [2, 3, 1, 101, Network.batch]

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


def _load(file: ModelFile) -> Any:
    import torch

    loader: Any = torch
    with warnings.catch_warnings(action="ignore"):
        if file.path.suffix.lower() == ".pt2":
            return loader.export.load(file.path).module()
        if zipfile.is_zipfile(file.path):
            with zipfile.ZipFile(file.path) as archive:
                if any(name.endswith("/constants.pkl") for name in archive.namelist()):
                    return loader.jit.load(file.path, map_location="cpu")
        model = torch.load(file.path, map_location="cpu", weights_only=False)
    if isinstance(model, dict):
        raise only_weights(file)
    return model


def _save(model: Any, path: Path) -> None:
    import torch

    model.save(path) if isinstance(model, torch.jit.ScriptModule) else torch.save(model, path)


def _tune(predictor: TorchPredictor, reading: OutputReading, examples: Examples) -> Any:
    """A copy of the module, tuned from its weights. Those that read a hidden input are held at 0."""
    import torch

    model = copy.deepcopy(predictor.model)
    inputs = predictor.tensor(examples.given)
    classes = torch.tensor(examples.classes.astype(np.int64), device=inputs.device)
    weights = predictor.tensor(np.ones(len(classes)) if examples.weights is None else examples.weights)
    hidden = np.flatnonzero(differing_features(*examples.twins)).tolist() if examples.twins else []
    first_layers = [layer for layer in model.parameters() if layer.shape[1:] == inputs.shape[1:]]
    steps = tuning_steps(examples)
    optimiser = torch.optim.Adam(model.parameters(), TUNING_RATE, foreach=True)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps)
    with torch.random.fork_rng():
        torch.manual_seed(examples.seed)
        model.train()
        for batch in torch.randint(len(classes), (steps, TUNING_BATCH)):
            logits = _class_logits(model(inputs[batch]).reshape(TUNING_BATCH, -1), reading)
            losses: Any = torch.nn.functional.cross_entropy(logits, classes[batch], reduction="none")
            optimiser.zero_grad()
            (losses * weights[batch]).mean().backward()
            optimiser.step()
            schedule.step()
            for layer in first_layers if hidden else ():
                layer.data[:, hidden] = 0
    return model.train(predictor.model.training)


def _class_logits(output: Any, reading: OutputReading) -> Any:
    """A logit for each class, whatever the module gives."""
    import torch

    if reading.gives == "logits":
        return torch.cat([torch.zeros_like(output), output], 1) if reading.width == 1 else output
    chances = torch.cat([1 - output, output], 1) if reading.width == 1 else output
    return chances.clamp(min=1e-7).log()


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    import torch

    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


LIBRARY = Library(
    name="torch",
    packages={"torch": "torch"},
    extra="torch",
    accepts=lambda model: bool(base_classes(model) & {("torch", "Module"), ("torch", "ExportedProgram")}),
    adapt=TorchPredictor,
    files=[
        FileForm(
            suffixes=[".pt", ".pth", ".pt2"], load=_load, risk="loading the torch file {} can run any code"
        )
    ],
    readers=Readers(served=read_module),
    retraining=Retraining(_tune),
    savers={".pt": _save, ".pth": _save},
    seeded=_seeded,
)
