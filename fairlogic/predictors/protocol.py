"""The one face that every model under test shows."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

# The user's kind of data frame; a matrix of reals; or the cells of one text column, as a list.
Form = Literal["frame", "matrix", "texts"]


@dataclass(frozen=True, eq=False)
class Answers:
    """`probabilities` has a column for each class. `raw` is the output where that is not the class."""

    prediction: NDArray[Any]
    probabilities: NDArray[Any] | None = None
    raw: NDArray[Any] | None = None


class Predictor(ABC):
    takes: Form = "frame"
    # The columns that the model names, if it does.
    inputs: Sequence[str] | None = None
    # None if the model does not say; then its answers show whether it gives classes or scores.
    classes: Sequence[Any] | None = None
    is_regressor: bool = False
    # The most rows in one call.
    batch: int = 1 << 18

    def __init__(self, model: Any, name: str) -> None:
        self.model, self.name = model, name

    @abstractmethod
    def answer(self, given: Any, with_scores: bool) -> Answers:
        """Without `with_scores`, probabilities that cost a second call may be left out."""


def base_classes(model: object) -> set[tuple[str, str]]:
    """Each as its package and its name."""
    return {(base.__module__.partition(".")[0], base.__name__) for base in type(model).__mro__}
