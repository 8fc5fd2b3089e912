from federation.hospitals.models import Hospital
from studies.catalog.selectors import HospitalOverview, get_hospital_overviews
from studies.core.models import Participation, Study


def get_participation_overviews(study: Study) -> list[tuple[Participation, HospitalOverview]]:
    """Return each participation in `study` with the overview of its hospital."""
    participations = {
        participation.hospital_id: participation for participation in study.participations.all()
    }
    overviews = get_hospital_overviews(Hospital.objects.filter(pk__in=participations))
    return [(participations[overview.hospital.pk], overview) for overview in overviews]
