from pathlib import Path
from typing import TextIO

import click
from click.core import ParameterSource

from federation.commands.site_options import ca_option, data_directory_option, proxy_option
from federation.commands.table_options import add_table_options
from federation.protocol import DEFAULT_MIN_PATIENTS, PreviewPolicy
from preprocessing.labels import TableOptions
from preprocessing.labels.outcomes import DEFAULT_OUTCOME, OUTCOME_READERS

POLICY_DESCRIPTIONS = {
    PreviewPolicy.OFF: "The worker sends no pixel data.",
    PreviewPolicy.CLEANED: (
        "Members of studies that you accept can see masked images of at most 512 px. "
        "Text that is burned in over tissue can survive the mask."
    ),
    PreviewPolicy.FULL: (
        "Your own clinicians can see originals, and members of studies that you accept can see "
        "masked images of at most 512 px. Text that is burned in over tissue can survive the mask."
    ),
}
EPILOG = "\n\n".join(f"--previews {name}: {text}" for name, text in POLICY_DESCRIPTIONS.items())


@click.command("enrol", epilog=EPILOG)
@click.argument("url")
@click.argument("token")
@click.option(
    "--images",
    "image_directory",
    required=True,
    type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path),
    help="The directory of mammograms. The worker only reads it.",
)
@click.option(
    "--labels",
    "label_table_path",
    type=click.Path(exists=True, dir_okay=False, resolve_path=True, path_type=Path),
    help=f"The table of {OUTCOME_READERS[DEFAULT_OUTCOME].description}s.",
)
@click.option(
    "--previews",
    type=click.Choice([policy.value for policy in PreviewPolicy]),
    help="The preview policy: which pixel data the worker may send.  [required]",
)
@click.option(
    "--repository",
    "is_repository",
    is_flag=True,
    help="Serve the hospitals' exported bundles in the --images directory, for centralised runs.",
)
@click.option(
    "--min-patients",
    type=click.IntRange(1, 10_000),
    default=DEFAULT_MIN_PATIENTS,
    show_default=True,
    help="The minimum patient count for training or evaluation.",
)
@click.option(
    "--opt-out",
    "opt_out_path",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="The list of patients who opted out. No data about these patients is sent.",
)
@ca_option
@proxy_option
@click.option(
    "--https-only", is_flag=True, help="Long-poll the hub instead of connecting to Redis."
)
@add_table_options
@data_directory_option
def enrol_hospital(
    url: str,
    token: str,
    image_directory: Path,
    label_table_path: Path | None,
    previews: str | None,
    is_repository: bool,
    min_patients: int,
    opt_out_path: Path | None,
    ca_file: TextIO | None,
    proxy: str,
    https_only: bool,
    table_options: TableOptions,
    data_directory: Path,
) -> None:
    """Enrol this hospital with the hub at URL, with the one-time TOKEN from its coordinator.

    On re-enrolment, an omitted option retains its stored value.
    """
    if is_repository and (label_table_path or previews):
        raise click.UsageError("--repository cannot be combined with --labels or --previews.")
    if not (is_repository or previews):
        raise click.UsageError("Missing option '--previews'. Choose from: off, cleaned, full.")
    from federation.formats import worker_settings
    from federation.worker.enrolment import enrol_worker
    from federation.worker.tls import read_ca_certificates

    context = click.get_current_context()
    explicit_options = {
        name
        for name in context.params
        if context.get_parameter_source(name) != ParameterSource.DEFAULT
    }
    settings = worker_settings.WorkerSettings(
        images=image_directory,
        labels=label_table_path,
        table=table_options,
        previews=worker_settings.PreviewPolicy(previews or PreviewPolicy.OFF),
        is_repository=is_repository,
        opt_outs=opt_out_path and opt_out_path.absolute(),  # A symlink's target may change.
    )
    if "min_patients" in explicit_options:
        settings.min_patients = min_patients
    enrolled = enrol_worker(
        data_directory=data_directory,
        hub_url=url,
        token=token,
        settings=settings,
        explicit_options=explicit_options,
        ca_certificates=read_ca_certificates(ca_file) if ca_file else "",
        proxy=proxy,
        https_only=https_only,
    )
    policy_description = POLICY_DESCRIPTIONS[PreviewPolicy(settings.previews.value)]
    click.echo(f"Enrolled as {enrolled.hospital}.\n{policy_description}")
    if enrolled.steward_link:
        click.echo(
            "\nGive this one-time link to your steward, who decides which studies "
            f"this hospital joins:\n  {enrolled.steward_link}\n"
        )
    click.echo("Next, run: mammofed worker")
