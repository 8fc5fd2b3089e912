"""Backups: a hub's or a hospital's data directory in one ZIP archive."""
