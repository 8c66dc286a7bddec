"""What every optional section of a certificate does."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from fairlogic.certificate.comparison import Comparison
from fairlogic.certificate.folder import Json
from fairlogic.certificate.privacy import Privacy
from fairlogic.evaluation.dependence import Probe, sensitive_dependence
from fairlogic.loading.loaded_policy import LoadedPolicy
from fairlogic.loading.request import Request
from fairlogic.predictors.steadiness import Steadiness


class NotApplicable(Exception):
    """Why a section has nothing to say about this policy and model."""


@dataclass(frozen=True, eq=False)
class Audit:
    """What a certificate is about. `document` and `proofs` are being filled in, or have been read."""

    loaded: LoadedPolicy
    request: Request
    privacy: Privacy
    document: Json
    proofs: Any
    folder: Path
    # How long verification may take. All else has a fixed budget.
    seconds: float = 0.0
    # Other models to put to the policy, by name.
    alternatives: Mapping[str, object] = field(default_factory=dict)

    def sensitive_probe(self) -> Probe:
        """`depends_on` for all the sensitive columns. Raises `NotApplicable`."""
        loaded = self.loaded
        if loaded.joint_scores is not None:
            raise NotApplicable("a joint decision depends on the other rows too")
        if loaded.scorer is None:
            raise NotApplicable("there is no model of single rows to ask")
        if loaded.scorer.steadiness is not Steadiness.STEADY:
            raise NotApplicable("the model's answer to a row does not depend on that row alone")
        if not loaded.sensitive:
            raise NotApplicable("the policy names no sensitive column")
        if not loaded.defines("decision"):
            raise NotApplicable("the model's output is no decision")
        return Probe.of(sensitive_dependence(loaded), loaded)


class Section(ABC):
    """One key of the document. Making an instance raises `NotApplicable` if the section does not apply."""

    key: ClassVar[str]

    def __init__(self, audit: Audit) -> None:
        self.audit = audit

    @property
    def is_new_since_format_1(self) -> bool:
        """Whether a certificate of format 1 may rightly lack it, although it applies."""
        return False

    @abstractmethod
    def make(self) -> Json:
        """The section's JSON. Its proofs are added to the audit's."""

    @abstractmethod
    def recheck(self, stated: Json, comparison: Comparison) -> None:
        """Check the evidence in `stated`, and never the way in which it was found."""
