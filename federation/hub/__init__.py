"""The Django project: its settings, entry points, processes and backups."""
