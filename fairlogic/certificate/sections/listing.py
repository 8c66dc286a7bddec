"""The optional sections, in the order in which they are made."""

from fairlogic.certificate.sections.search import SearchSection
from fairlogic.certificate.sections.section import Section
from fairlogic.certificate.sections.subgroups import SubgroupsSection
from fairlogic.certificate.sections.verification import VerificationSection

SECTIONS: tuple[type[Section], ...] = (SubgroupsSection, SearchSection, VerificationSection)
