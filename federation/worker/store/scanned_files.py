"""A file with its metadata. Unlike `scanning`, this module does not import torch."""

from federation.worker.store.database import FileRecord, PreprocessingMetadata
from preprocessing.labels import ImageKey

ScannedFile = tuple[FileRecord, PreprocessingMetadata]


def build_image_key(file: FileRecord, metadata: PreprocessingMetadata) -> ImageKey:
    header = metadata.header
    return ImageKey(
        path=file.path,
        patient_id=header.patient_id,
        study_uid=header.study_uid,
        accession=header.accession,
        study_date=header.study_date,
        sop_uid=header.sop_uid,
        laterality=header.side,
        view_position=header.view,
    )
