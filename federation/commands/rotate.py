from pathlib import Path

import click

from federation.commands.site_options import data_directory_option
from federation.common.errors import SetupError


@click.command("rotate")
@data_directory_option
def rotate_worker_credentials(data_directory: Path) -> None:
    """Rotate this hospital's hub and Redis credentials. The worker may be running."""
    from federation.worker.credentials import rotate_credentials
    from federation.worker.errors import UnreachableError

    try:
        rotate_credentials(data_directory)
    except UnreachableError as error:
        raise SetupError(
            f"The hub is unreachable: {error}. "
            "The worker will complete the rotation when the hub is reachable."
        ) from None
    click.echo(
        "The previous credentials are revoked. Earlier backups contain only those credentials."
    )
