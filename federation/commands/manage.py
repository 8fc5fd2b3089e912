import os

import click


@click.command("manage", context_settings={"ignore_unknown_options": True}, add_help_option=False)
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
def run_management_command(arguments: tuple[str, ...]) -> None:
    """Run a Django management command on the hub."""
    from django.core.management import execute_from_command_line

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "federation.hub.settings")
    execute_from_command_line(["mammofed manage", *arguments])
