"""Apply pending migrations to the hub's database."""

import sys
import time

import django
from django.contrib.auth import get_user_model
from django.core.management import call_command
from django.db import OperationalError, connection
from django.db.migrations.recorder import MigrationRecorder

from federation.common.errors import SetupError

CONNECT_TIMEOUT_SECONDS = 25  # PostgreSQL may still be starting.
LAST_RELEASE_MIGRATION = ("catalog", "0003_records_digest")


def migrate_database() -> None:
    django.setup()
    deadline = time.monotonic() + CONNECT_TIMEOUT_SECONDS
    while connection.connection is None:
        try:
            connection.ensure_connection()
        except OperationalError as error:
            if time.monotonic() > deadline:
                raise SetupError(
                    f"The database is unreachable after {CONNECT_TIMEOUT_SECONDS} s: {error}"
                ) from None
            time.sleep(1)
    _require_supported_schema()
    call_command("migrate", verbosity=0, skip_checks=True)
    connection.close()


def _require_supported_schema() -> None:
    """Raise `SetupError` for a database older than 0.2.1, whose migrations were squashed."""
    applied = MigrationRecorder(connection).applied_migrations()
    is_older_than_release = ("catalog", "0001_initial") in applied and (
        LAST_RELEASE_MIGRATION not in applied
    )
    if is_older_than_release:
        raise SetupError(
            "The database is from mammofed 0.2.0 or earlier. Start release 0.2.1 on it once, "
            "then upgrade."
        )


if __name__ == "__main__":
    try:
        migrate_database()
    except SetupError as error:
        sys.exit(str(error))
    if not get_user_model().objects.exists():
        print("This hub has no account yet. Make the first with: mammofed manage createsuperuser")
