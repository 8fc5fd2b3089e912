"""The options of every command that reads a label table."""

import functools
from collections.abc import Callable
from typing import Any, get_args

import click

from preprocessing.labels import TableError, TableOptions
from preprocessing.labels.options import DEFAULT_OPTIONS, DateOrder, PatientSource, list_fields
from preprocessing.labels.outcomes import DEFAULT_OUTCOME, OUTCOME_READERS


def _parse_key_value_pairs(
    _context: click.Context, option: click.Parameter, arguments: tuple[str, ...]
) -> dict[str, str]:
    pairs: dict[str, str] = {}
    for argument in arguments:
        key, separator, value = (part.strip() for part in argument.partition("="))
        if not separator:
            raise click.BadParameter(f"{argument!r} is not of the form {option.metavar}.")
        if key in pairs and pairs[key] != value:
            raise click.BadParameter(
                f"{key!r} is given twice, as {pairs[key]!r} and {value!r}; remove one."
            )
        pairs[key] = value
    return pairs


# Keyed by the `TableOptions` attribute that each option sets.
_OPTIONS = {
    "encoding": click.option(
        "--encoding",
        default=DEFAULT_OPTIONS.encoding,
        show_default=True,
        metavar="NAME",
        help="Text encoding of a CSV table, such as cp1252 or utf-16.",
    ),
    "sheet": click.option("--sheet", metavar="NAME", help="Read only this sheet of a workbook."),
    "columns": click.option(
        "--column",
        "columns",
        multiple=True,
        callback=_parse_key_value_pairs,
        metavar="FIELD=HEADER",
        help=f"Map a field to a column; FIELD= unmaps it. Fields: {', '.join(list_fields())}.",
    ),
    "values": click.option(
        "--value",
        "values",
        multiple=True,
        callback=_parse_key_value_pairs,
        metavar="THEIRS=OURS",
        help=f"Map a custom {OUTCOME_READERS[DEFAULT_OUTCOME].display_name} code, as in N=1. "
        "Also side:1=L, view:OBL=MLO, implant:tak=yes.",
    ),
    "patient_from": click.option(
        "--patient-from",
        type=click.Choice(get_args(PatientSource)),
        default=DEFAULT_OPTIONS.patient_from,
        show_default=True,
        help="The source of patient ids: the table (else the file), the file's DICOM header, "
        "the first part of its name, or its top-level directory.",
    ),
    "patient_pattern": click.option(
        "--patient-pattern",
        metavar="REGEX",
        help="Extracts the patient id from the file name or the directory names: "
        "the first capture group, or else the whole match.",
    ),
    "date_order": click.option(
        "--date-order",
        type=click.Choice(get_args(DateOrder)),
        help="The order of day and month in an ambiguous date such as 01/02/2024.",
    ),
}


def add_table_options[T](command: Callable[..., T]) -> Callable[..., T]:
    """Add the table options to `command`, which receives them as `table_options`.

    A `TableError` is converted to a `click.ClickException`, which prints no traceback.
    """

    @functools.wraps(command)
    def invoke_command(*args: Any, **kwargs: Any) -> T:
        option_values = {name: kwargs.pop(name) for name in _OPTIONS}
        try:
            return command(*args, table_options=TableOptions(**option_values), **kwargs)
        except TableError as error:
            raise click.ClickException(str(error)) from error

    decorated_command: Callable[..., T] = invoke_command
    for add_option in reversed(_OPTIONS.values()):
        decorated_command = add_option(decorated_command)
    return decorated_command
