import os
import tempfile
from pathlib import Path

import click
import django

from tests.harness.consortium import Consortium
from tests.harness.postgres import PostgresServer


@click.command()
@click.option("--hospitals", "hospital_count", default=50, show_default=True)
@click.option(
    "--images", "image_count", default=10_000, show_default=True, help="At each hospital."
)
@click.option("--requests", "request_count", default=20, show_default=True, help="Of each page.")
def main(hospital_count: int, image_count: int, request_count: int) -> None:
    with (
        tempfile.TemporaryDirectory() as directory,
        PostgresServer() as postgres,
        Consortium(Path(directory), DATABASE_URL=postgres.create_database("hub")) as consortium,
    ):
        os.environ |= {name: str(value) for name, value in consortium.settings.items()}
        os.environ["DJANGO_SETTINGS_MODULE"] = "federation.hub.settings"
        django.setup()
        from benchmarks.scale.timing import run_benchmark

        run_benchmark(
            consortium,
            hospital_count=hospital_count,
            image_count=image_count,
            request_count=request_count,
        )


if __name__ == "__main__":
    main()
