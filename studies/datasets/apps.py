from django.apps import AppConfig


class DatasetsConfig(AppConfig):
    name = "studies.datasets"

    def ready(self) -> None:
        from studies.catalog.signals import image_records_received, image_records_replaced
        from studies.datasets.patient_links import record_patient_links
        from studies.datasets.services import update_missing_image_counts

        image_records_received.connect(record_patient_links)
        image_records_replaced.connect(update_missing_image_counts)
