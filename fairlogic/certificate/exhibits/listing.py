"""The exhibits, in the order in which they are made."""

from fairlogic.certificate.exhibits.alternatives import AlternativesExhibit
from fairlogic.certificate.exhibits.exhibit import Exhibit
from fairlogic.certificate.exhibits.explanation import DriversExhibit, ProxiesExhibit
from fairlogic.certificate.exhibits.model import DecisionExhibit, ModelExhibit
from fairlogic.certificate.exhibits.performance import PerformanceExhibit

EXHIBITS: tuple[type[Exhibit], ...] = (
    DecisionExhibit,
    ModelExhibit,
    PerformanceExhibit,
    AlternativesExhibit,
    ProxiesExhibit,
    DriversExhibit,
)
