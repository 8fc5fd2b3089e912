"""The worker API's interface to consent. An app in a higher layer implements `ConsentSource`."""

from typing import Protocol

from federation import protocol
from federation.hospitals.models import Hospital


class ConsentSource(Protocol):
    def list_acceptances(self, hospital: Hospital) -> list[protocol.Acceptance]:
        """Return the current acceptances of the steward of `hospital`."""

    def has_unconfirmed_hospital(self, study_id: int) -> bool:
        """Return whether a training hospital of `study_id` has not reported since a restore."""


_sources: list[ConsentSource] = []


def register_consent_source(source: ConsentSource) -> None:
    _sources.append(source)


def list_acceptances(hospital: Hospital) -> list[protocol.Acceptance]:
    return [acceptance for source in _sources for acceptance in source.list_acceptances(hospital)]


def has_unconfirmed_hospital(study_id: int) -> bool:
    return any(source.has_unconfirmed_hospital(study_id) for source in _sources)
