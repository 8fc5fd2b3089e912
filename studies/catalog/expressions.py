"""SQL expressions that read one outcome's values from the JSON columns of `Image`."""

from typing import Any

from django.db.models import Expression, Func, IntegerField, Value
from django.db.models.functions import Coalesce

from studies.catalog.reasons import UNLABELLED_BITS
from training.outcomes import Outcome


class JsonInteger(Func):
    """The integer at `key` of the JSON object in `column`; NULL if it is absent or a JSON null.

    Django's key transforms return the text "null" on SQLite, which a cast would turn into 0.
    """

    template = "(%(expressions)s)::integer"
    arg_joiner = " ->> "

    def __init__(self, column: str, key: str) -> None:
        super().__init__(column, Value(key), output_field=IntegerField())

    def as_sqlite(self, compiler: Any, connection: Any, **context: Any) -> Any:
        template = "JSON_EXTRACT(%(expressions)s)"
        return self.as_sql(compiler, connection, template=template, arg_joiner=", '$.' || ")


def build_label_aliases(outcome: Outcome) -> dict[str, Expression]:
    """Return an image's `code`, `corrected_code` and `outcome_reason_bits` for `outcome`.

    An image is unlabelled until its hospital has indexed `outcome`.
    """
    return {
        "code": JsonInteger("codes", outcome.name),
        "corrected_code": JsonInteger("corrected_codes", outcome.name),
        "outcome_reason_bits": Coalesce(
            JsonInteger("label_reason_bits", outcome.name), UNLABELLED_BITS
        ),
    }
