"""What the release that made a certificate could do. It is part of the facts, and `recheck` follows it."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Methods:
    """The defaults are those of this release."""

    # The parts that it tried to make.
    parts: list[str]
    # The edition of the ready policies, which names a folder of `ready_policies` if they have changed since.
    ready_policies: str = "0.3"
    # A group passes on its own interval, and sampling weights and unknown outcomes enter the intervals.
    has_own_intervals: bool = True
    # A row that lacks one value is still counted where the others settle a formula.
    places_partial_rows: bool = True
    # The hash of a folder covers the names of its files.
    hashes_names: bool = True
    # A proof's domain lists the blanks that it leaves out.
    lists_blanks: bool = True
    # An input may be blank wherever the model takes a blank, and not only where a row has one.
    covers_unseen_blanks: bool = True
    # A condition may test the score, and a typed equation is asked as a model is.
    proves_margins: bool = True
    # It doubts rather than guesses: about lost rows, the favourable class and the order of inputs.
    raises_doubts: bool = True
