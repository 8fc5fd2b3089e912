"""The exception that the table readers raise."""


class TableError(Exception):
    """The table is unusable. The message may quote cells, so it must not leave the hospital."""
