"""What the records of Keras, torch and ONNX share."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from fairlogic.forms.base import Unreadable
from fairlogic.language.diagnostics import InputError, error
from fairlogic.predictors.model_files import ModelFile
from fairlogic.predictors.protocol import Form, Predictor
from fairlogic.predictors.retraining import Examples
from fairlogic.runtime.arrays import Indices

# A network's last operation, as far as it tells what the outputs are.
Ending = Literal["sigmoid", "softmax", "linear"]
# A network is tuned with Adam for up to this many steps, with a rate of learning that falls to 0.
_MOST_STEPS = 2000
TUNING_BATCH = 512
TUNING_RATE = 3e-3
# With these, oneDNN multiplies in fewer bits than its tensors have.
_MATH_MODES = ("ONEDNN_DEFAULT_FPMATH_MODE", "DNNL_DEFAULT_FPMATH_MODE", "TF_SET_ONEDNN_FPMATH_MODE")


class Network(Predictor):
    """A model that takes its inputs as one matrix, unless it names them."""

    takes: Form = "matrix"
    is_network = True
    batch = 1 << 15

    def examine(self, given: Any) -> None:
        self.columns = 1 if self.takes == "texts" else given.shape[1]

    def note_ending(self, ending: Ending | None) -> None:
        """Record what the network's last layer shows of its outputs."""
        if ending == "linear":
            self.ends_linear = True
        elif ending is not None:
            self.gives = "probabilities"
            self.units = "exclusive" if ending == "softmax" else "one against the rest"


def in_fixed_batches(run: Callable[[Indices | slice], Sequence[Any]], rows: int, size: object) -> list[Any]:
    """The outputs for all rows, of a model that may have been exported for exactly `size` rows at a time.

    `run` is given the positions of the rows to ask.
    """
    if not isinstance(size, int) or size == rows:
        return list(run(slice(None)))
    batches = (np.arange(start, start + size).clip(max=rows - 1) for start in range(0, rows, size))
    return [np.concatenate(output)[:rows] for output in zip(*map(run, batches), strict=True)]


def check_full_precision() -> None:
    """Refuse to read a network whose matrix products the environment makes coarser."""
    for name in _MATH_MODES:
        if os.environ.get(name, "").upper() not in ("", "STRICT"):
            raise Unreadable(f"a network whose precision is reduced by {name}")


def tuning_steps(examples: Examples) -> int:
    """How many batches a network is tuned on."""
    return min(_MOST_STEPS, 120 * -(-len(examples.classes) // TUNING_BATCH))


def only_weights(file: ModelFile) -> InputError:
    """The error for a file that has no more than a network's weights."""
    hint = "save the whole model, or build it in Python and name it as package.module:name"
    return error(f"{file.reference} holds weights, but not the network that they belong to", file.at, hint)
