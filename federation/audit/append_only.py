"""Database triggers that reject any update or deletion in this app's tables.

The triggers are created after every `migrate`, because SQLite drops them when it rebuilds a table.
"""

from typing import Any

from django.apps import AppConfig
from django.db import connections

ERROR_MESSAGE = "The audit trail is append-only."

SQLITE_STATEMENTS = [
    f"CREATE TRIGGER IF NOT EXISTS {{table}}_no_{operation} BEFORE {operation} ON {{table}} "
    f"BEGIN SELECT RAISE(ABORT, '{ERROR_MESSAGE}'); END"
    for operation in ("update", "delete")
]
POSTGRESQL_STATEMENTS = [
    "CREATE OR REPLACE FUNCTION audit_refuse() RETURNS trigger LANGUAGE plpgsql AS "
    f"$$ BEGIN RAISE integrity_constraint_violation USING MESSAGE = '{ERROR_MESSAGE}'; END $$",
    "CREATE OR REPLACE TRIGGER append_only BEFORE UPDATE OR DELETE OR TRUNCATE ON {table} "
    "EXECUTE FUNCTION audit_refuse()",
]


def create_append_only_triggers(sender: AppConfig, using: str, **_: Any) -> None:
    connection = connections[using]
    statements = SQLITE_STATEMENTS if connection.vendor == "sqlite" else POSTGRESQL_STATEMENTS
    tables = {model._meta.db_table for model in sender.get_models()}
    with connection.cursor() as cursor:
        for table in tables & set(connection.introspection.table_names(cursor)):
            for statement in statements:
                cursor.execute(statement.format(table=table))
