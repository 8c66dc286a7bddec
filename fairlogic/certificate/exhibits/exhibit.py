"""What every exhibit of a certificate does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any, ClassVar

from fairlogic.certificate.comparison import Comparison
from fairlogic.certificate.sections.section import Audit


class Exhibit(ABC):
    """One key of the document, from format 2 on. It is null or empty where there is nothing to say."""

    key: ClassVar[str]

    def __init__(self, audit: Audit) -> None:
        self.audit = audit

    @abstractmethod
    def make(self) -> Any:
        """The exhibit's JSON."""

    def recheck(self, stated: Any, comparison: Comparison) -> None:
        """Work it out again, and compare."""
        comparison.equal(self.key, stated, self.make())
