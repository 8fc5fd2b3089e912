from pathlib import Path

import click

from federation.commands.site_options import data_directory_option


@click.command("opt-out")
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@data_directory_option
def set_opt_out_list(file: Path, data_directory: Path) -> None:
    """Set FILE as the opt-out list, and exclude its patients. Changes to FILE are applied too.

    FILE has one patient id per line, or is a CSV or Excel table with a `patient` column.
    """
    from federation.worker.config import edit_config
    from federation.worker.privacy.opt_outs import apply_opt_outs, summarise_opt_outs
    from federation.worker.store.database import Store

    file = file.absolute()  # A symbolic link is not resolved, because its target may change.
    with edit_config(data_directory) as config, Store(data_directory) as store:
        config.settings.opt_outs = file
        summary = summarise_opt_outs(config.settings, store)
        apply_opt_outs(data_directory, config.settings, store)
    click.echo(
        f"{file} is the opt-out list. "
        f"{summary.match_count} of its {summary.entry_count} entries name a patient here."
    )
