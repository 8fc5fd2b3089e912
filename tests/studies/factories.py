"""Factories that create hospitals, studies and image records in the database, with no worker."""

from itertools import count

from django.utils import timezone

from federation.hospitals.members import appoint_member
from federation.hospitals.services import register_hospital
from preprocessing.reasons import LABEL_REASONS
from studies.catalog.models import Image
from studies.catalog.reasons import encode_reasons
from studies.catalog.revisions import bump_revisions
from studies.core.services import create_study
from studies.curation.rules import update_rules
from studies.curation.selection import Selection

_image_numbers = count(1)


def create_hospital(users, name="east"):
    return register_hospital(name=name, actor=users.coordinator).hospital


def create_accepted_study(users, *hospitals):
    """Create a study that `hospitals` have accepted, and appoint a clinician at the first."""
    study = create_study(
        name="Study", hospitals=dict.fromkeys(hospitals, False), actor=users.coordinator
    )
    study.participations.update(accepted_at=timezone.now(), accepted_outcome=study.outcome_name)
    update_rules(study=study, actor=users.coordinator, min_images=0)
    appoint_member(hospital=hospitals[0], user=users.clinician, role="clinician")
    return study


def create_image(hospital, *reasons, birads=2, **fields):
    number = next(_image_numbers)
    patient = fields.pop("patient", f"p{number}")
    defaults = {
        "exam": patient,
        "codes": {"birads": birads},
        "label_reason_bits": {"birads": encode_reasons(LABEL_REASONS.intersection(reasons))},
        "laterality": "L",
        "view_position": "CC",
        "rows": 2000,
        "columns": 1500,
        "measures": {},
    }
    bump_revisions([hospital.pk])
    return Image.objects.create(
        hospital=hospital,
        pseudonym=f"{number:020x}",
        position=number,
        reason_bits=encode_reasons(reasons),
        patient=patient,
        **(defaults | fields),
    )


def get_exclusion_reasons(study, *images):
    reason_by_id = dict(Selection(study).images.values_list("pk", "exclusion_reason"))
    return [reason_by_id[image.pk] for image in images]
