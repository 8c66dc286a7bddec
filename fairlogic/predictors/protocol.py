"""The one face that every model under test shows."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Answers:
    """A model's raw output. `probabilities` has a column for each of `classes`."""

    prediction: NDArray[Any]
    probabilities: NDArray[Any] | None = None


class Predictor(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def inputs(self) -> Sequence[str] | None:
        """The columns that the model names, if it does."""

    @property
    def classes(self) -> Sequence[Any] | None:
        """None if the model does not say; then its answers show whether it gives classes or scores."""

    @property
    def is_regressor(self) -> bool: ...

    def answer(self, frame: Any) -> Answers: ...
