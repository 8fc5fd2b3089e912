"""Record, at each index, the evidence that two patient ids denote one patient."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from itertools import batched

from federation import protocol
from federation.hospitals.models import Hospital
from studies.datasets.disjoint_sets import DisjointSets
from studies.datasets.models import LinkKind, PatientLink

# A change that connects more ids than this is a fault in the label table, such as a placeholder id
# or a column that was sorted alone. It is not recorded, so it has no effect once it is corrected.
MAX_LINKED_IDS = 4
BATCH_SIZE = 1000
FORMER_ID_KINDS = (LinkKind.RENAMED, LinkKind.MERGED)

Link = tuple[str, str, str]  # The `kind`, `source` and `target` of a `PatientLink`.
IdChange = tuple[str, str]  # A patient pseudonym before and after an index. They may be equal.


def record_patient_links(
    hospital: Hospital, result: protocol.IndexResult, **kwargs: object
) -> None:
    """Update the links of `hospital` from `result`, before its image records are replaced."""
    link_rows = PatientLink.objects.filter(hospital=hospital)
    pk_by_link: dict[Link, int] = {
        (kind, source, target): pk
        for pk, kind, source, target in link_rows.values_list("pk", "kind", "source", "target")
    }
    spellings = {source: target for kind, source, target in pk_by_link if kind == LinkKind.SPELLING}
    spellings |= result.patient_links.normalised_patients
    old_patients = _normalise_patients(
        hospital.images.values_list("pseudonym", "patient"), spellings
    )
    new_patients = _normalise_patients(
        ((record.pseudonym, record.patient) for record in result.records or []), spellings
    )

    links = _apply_id_changes(pk_by_link.keys(), old_patients, new_patients)
    links |= {(LinkKind.SPELLING, source, target) for source, target in spellings.items()}
    links |= _build_duplicate_links(result.patient_links.originals, new_patients)

    obsolete_pks = [pk for link, pk in pk_by_link.items() if link not in links]
    for pks in batched(obsolete_pks, BATCH_SIZE, strict=False):
        link_rows.filter(pk__in=pks).delete()
    PatientLink.objects.bulk_create(
        (
            PatientLink(hospital_id=hospital.pk, kind=kind, source=source, target=target)
            for kind, source, target in links - pk_by_link.keys()
        ),
        batch_size=BATCH_SIZE,
    )


def _normalise_patients(
    image_patients: Iterable[tuple[str, str]], spellings: dict[str, str]
) -> dict[str, str]:
    return {image: spellings.get(patient, patient) for image, patient in image_patients}


def _apply_id_changes(
    links: Collection[Link], old_patients: dict[str, str], new_patients: dict[str, str]
) -> set[Link]:
    """Return `links`, updated so that an image whose id has changed is linked to its former id."""
    common_images = old_patients.keys() & new_patients.keys()
    if all(old_patients[image] == new_patients[image] for image in common_images):
        return set(links)
    images_by_change = defaultdict[IdChange, list[str]](list)
    for image in sorted(common_images):
        images_by_change[old_patients[image], new_patients[image]].append(image)
    changes = _select_plausible_changes(images_by_change.keys())
    retained_ids = {old_id for old_id, new_id in changes if old_id == new_id}
    source_counts = Counter(new_id for _, new_id in changes)

    updated_links = set(links)
    # These ids were reassigned from one patient to another, as in a renumbering.
    reassigned_ids = set()
    for old_id, new_id in changes:
        if old_id == new_id:
            continue
        images = images_by_change[old_id, new_id]
        if undone_merges := updated_links & {(LinkKind.MERGED, image, new_id) for image in images}:
            updated_links -= undone_merges
            continue
        is_reverted = any((LinkKind.RENAMED, image, new_id) in links for image in images)
        if new_id not in retained_ids and not is_reverted:
            reassigned_ids.add(new_id)
        kind = LinkKind.MERGED if source_counts[new_id] > 1 else LinkKind.RENAMED
        updated_links.add((kind, images[0], old_id))
    return {
        (kind, source, target)
        for kind, source, target in updated_links
        if kind not in FORMER_ID_KINDS or target not in reassigned_ids
    }


def _select_plausible_changes(changes: Collection[IdChange]) -> list[IdChange]:
    """Return the `changes` that connect at most `MAX_LINKED_IDS` old and new ids each."""
    components = DisjointSets[tuple[str, str]]()
    nodes = set()
    for old_id, new_id in changes:
        components.merge_sets(("old", old_id), ("new", new_id))
        nodes |= {("old", old_id), ("new", new_id)}
    id_counts = Counter((components.find_root(node), node[0]) for node in nodes)
    implausible_roots = {root for (root, _), count in id_counts.items() if count > MAX_LINKED_IDS}
    return [
        (old_id, new_id)
        for old_id, new_id in changes
        if components.find_root(("old", old_id)) not in implausible_roots
    ]


def _build_duplicate_links(originals: dict[str, str], patients: dict[str, str]) -> set[Link]:
    """Link duplicates to their `originals`, unless that connects over `MAX_LINKED_IDS` patients."""
    pairs = [pair for pair in originals.items() if patients.keys() >= set(pair)]
    components = DisjointSets[str]()
    for duplicate, original in pairs:
        components.merge_sets(patients[original], patients[duplicate])
    linked_patients = {patients[image] for pair in pairs for image in pair}
    id_counts = Counter(components.find_root(patient) for patient in linked_patients)
    return {
        (LinkKind.DUPLICATE, duplicate, original)
        for duplicate, original in pairs
        if id_counts[components.find_root(patients[original])] <= MAX_LINKED_IDS
    }
