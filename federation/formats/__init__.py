"""Stored formats, each with its own version and reader, independent of the wire protocol."""
