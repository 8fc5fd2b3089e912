import pytest

from studies.catalog.signals import image_records_replaced
from studies.core.services import leave_study
from studies.core.signals import participation_ended
from tests.studies.factories import create_accepted_study, create_hospital


def test_receiver_error_rolls_back_leaving_a_study(users):
    east = create_hospital(users)
    east_study = create_accepted_study(users, east)

    def raise_error(study, hospital, **kwargs):
        assert (study, hospital) == (east_study, east)
        raise RuntimeError("Injected receiver failure.")

    participation_ended.connect(raise_error)
    try:
        with pytest.raises(RuntimeError, match="Injected receiver failure"):
            leave_study(participation=east_study.participations.get(), actor=users.steward)
    finally:
        participation_ended.disconnect(raise_error)
    assert east_study.participations.get().accepted_at is not None


def test_index_sends_signal_after_records_are_stored(federation):
    image_counts = []

    def record_image_count(hospital, **kwargs):
        image_counts.append(hospital.images.count())

    image_records_replaced.connect(record_image_count)
    try:
        federation.create_study(federation.add_hospital())
    finally:
        image_records_replaced.disconnect(record_image_count)
    assert image_counts == [48]
