"""Real training of mammofed's network on Flower's SuperLink and SuperNodes."""

import argparse
import json
import os
from pathlib import Path

from flwr.app import Array, ArrayRecord, Context
from flwr.serverapp import Grid, ServerApp

from benchmarks.peers import common
from benchmarks.peers import flower_deployment as flower
from training.model_file import load_model

MODULE = "benchmarks.peers.flower_training"

server_app = ServerApp()


def list_hospital_directories(data_directory: Path) -> list[Path]:
    return sorted(labels_file.parent for labels_file in data_directory.glob("*/train.csv"))


@server_app.main()
def run_server(grid: Grid, context: Context) -> None:
    data_directory = Path(context.run_config["data"])
    with flower.record_completion():
        weights, _ = load_model(data_directory / "model.safetensors")
        initial_arrays = ArrayRecord({name: Array(tensor) for name, tensor in weights.items()})
        strategy = flower.TimedFedAvg(len(list_hospital_directories(data_directory)), validate=True)
        result = strategy.start(grid, initial_arrays, context.run_config["rounds"])
        losses = [metrics["loss"] for metrics in result.evaluate_metrics_clientapp.values()]
        (Path(os.environ[common.TIMESTAMP_DIRECTORY_VARIABLE]) / "losses.json").write_text(
            json.dumps(losses)
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder for each hospital")
    parser.add_argument("--rounds", type=int, default=50)
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="of torch, at each hospital")
    options = parser.parse_args()
    hospital_directories = list_hospital_directories(options.data)
    if not hospital_directories:
        parser.error(f"No subdirectory of {options.data} has a train.csv.")
    settings = vars(options) | {"data": str(options.data.resolve())}
    with common.open_process_group(flower.ENVIRONMENT) as group:
        flower.start_deployment(group, len(hospital_directories))
        flower.run_app(group, MODULE, f"{MODULE}_client", settings)
        measurements = {
            "seconds": common.read_timestamps("finished")[0]
            - common.read_timestamps("submitted")[0],
            "round_seconds": common.compute_round_durations(),
            "validation_losses": json.loads((group.directory / "losses.json").read_text()),
        }
        print(json.dumps(measurements))


if __name__ == "__main__":
    main()
