"""Backups and restores of the in-process hub, and of a worker's data directory."""

import shutil

from django.apps import apps
from django.conf import settings
from django.core import serializers
from django.db import connection, transaction

from federation.hospitals.restoration import handle_restore_marker
from federation.worker.config import load_config
from federation.worker.context import SiteContext
from tests.support import Worker

# The audit tables are append-only, and the tests do not modify Django's built-in tables.
PRESERVED_APPS = ("audit", "auth", "contenttypes")


def list_restored_models():
    return [
        model
        for model in apps.get_models(include_auto_created=True)
        if model._meta.app_label not in PRESERVED_APPS
    ]


def back_up_hub():
    rows = [row for model in list_restored_models() for row in model._default_manager.all()]
    return serializers.serialize("python", rows)


def restore_hub(backup, *, with_marker=True):
    """Replace the rows of the hub with `backup`, without sending a model signal."""
    with transaction.atomic(), connection.cursor() as cursor:
        for model in list_restored_models():
            cursor.execute(f"DELETE FROM {connection.ops.quote_name(model._meta.db_table)}")
        for row in serializers.deserialize("python", backup):
            row.save(save_m2m=False)
    if with_marker:
        (settings.HUB.data_directory / "restored").touch()
        handle_restore_marker()


def load_worker(data_directory):
    config = load_config(data_directory)
    return Worker(config, SiteContext.from_config(data_directory, config))


def copy_worker(worker, data_directory, *, with_marker=True):
    """Return a worker on a copy of the data directory of `worker`."""
    shutil.copytree(worker.site.data_directory, data_directory)
    if with_marker:
        (data_directory / "restored").touch()
    return load_worker(data_directory)
