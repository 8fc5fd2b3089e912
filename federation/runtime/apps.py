from django.apps import AppConfig
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, pre_migrate

from federation.runtime import database_timeouts


class RuntimeConfig(AppConfig):
    name = "federation.runtime"

    def ready(self) -> None:
        connection_created.connect(database_timeouts.initialise_connection)
        pre_migrate.connect(database_timeouts.apply_migration_timeouts)
        post_migrate.connect(database_timeouts.apply_default_timeouts)
