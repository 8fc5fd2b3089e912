"""The `mammofed` command. A subcommand is imported only when it is invoked."""

from pkgutil import resolve_name

import click

from federation.common.errors import translate_file_errors

# Maps each subcommand's name to its `module:function` and its summary.
COMMANDS = {
    "demo": ("studies.demo.command:start_demo", "Run a hub and its workers on this machine."),
    "hub": ("federation.commands.hub:start_hub", "Run the hub, configured by the environment."),
    "manage": (
        "federation.commands.manage:run_management_command",
        "Run a Django management command on the hub.",
    ),
    "enrol": ("federation.commands.enrol:enrol_hospital", "Enrol this hospital with a hub."),
    "worker": ("federation.commands.worker:start_worker", "Run this hospital's worker process."),
    "doctor": (
        "federation.commands.doctor:diagnose_configuration",
        "Diagnose this hospital's configuration.",
    ),
    "pacs": ("federation.commands.pacs:configure_pacs", "Configure the DICOM receiver for a PACS."),
    "engine": (
        "federation.commands.engine:manage_engines",
        "Install or test an external model engine.",
    ),
    "pause": ("federation.commands.pause:pause_worker", "Pause this hospital's worker."),
    "resume": ("federation.commands.resume:resume_worker", "Resume a paused worker."),
    "opt-out": (
        "federation.commands.opt_out:set_opt_out_list",
        "Set the path of the patient opt-out list.",
    ),
    "rotate": (
        "federation.commands.rotate:rotate_worker_credentials",
        "Rotate this hospital's credentials.",
    ),
    "backup": (
        "federation.commands.backup:back_up_data_directory",
        "Back up a hub's or worker's data directory.",
    ),
    "restore": (
        "federation.commands.restore:restore_data_directory",
        "Restore a data directory from a backup archive.",
    ),
    "worklist": (
        "federation.commands.worklist:manage_worklists",
        "Write or submit a worklist of flagged images.",
    ),
    "export": (
        "federation.commands.export:export_bundles",
        "Export preprocessed images for a repository.",
    ),
    "preprocess": (
        "federation.commands.preprocess:preprocess_images",
        "Preprocess a file or a directory of mammograms.",
    ),
    "train-bad": (
        "federation.commands.train_bad:train_breast_detection",
        "Train breast segmentation on local images.",
    ),
    "labels": (
        "federation.commands.labels:print_label_table",
        "Print a parsed label table as CSV.",
    ),
    "predict": (
        "federation.commands.predict:predict_outcomes",
        "Run inference on mammograms with a trained model.",
    ),
    "onnx": ("federation.commands.onnx:convert_model", "Convert a trained model to ONNX."),
}


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = resolve_name(COMMANDS[cmd_name][0])
        return command

    def invoke(self, ctx: click.Context) -> object:
        with translate_file_errors():
            return super().invoke(ctx)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl([(name, summary) for name, (_, summary) in COMMANDS.items()])


@click.group(cls=LazyGroup)
@click.version_option(package_name="mammofed")
def main() -> None:
    """Federated mammography studies. Research software, not a medical device."""
