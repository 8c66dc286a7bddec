"""What the predictors for Keras, torch and ONNX share."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from fairlogic.predictors.protocol import Form, Predictor
from fairlogic.runtime.arrays import Indices

# A network's last operation, as far as it tells what the outputs are.
Ending = Literal["sigmoid", "softmax", "linear"]


class Network(Predictor):
    """A model that takes its inputs as one matrix, unless it names them."""

    takes: Form = "matrix"
    batch = 1 << 15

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


def column_values(column: Any, is_text: bool) -> NDArray[Any]:
    """A pandas column as an array of text, or of numbers with NaN for what is missing."""
    if is_text:
        return np.asarray(column.astype(object).where(column.notna(), "").map(str), object)
    return np.asarray(column.astype(np.float64) if column.hasnans else column)
