"""Rounds without training on Flower's SuperLink and SuperNodes."""

from flwr.app import Array, ArrayRecord, Context, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid, ServerApp

from benchmarks.peers import common
from benchmarks.peers import flower_deployment as flower

MODULE = "benchmarks.peers.flower_superlink"

server_app = ServerApp()
client_app = ClientApp()


@server_app.main()
def run_server(grid: Grid, context: Context) -> None:
    settings = context.run_config
    with flower.record_completion():
        model = common.generate_random_model(settings["megabytes"])
        initial_arrays = ArrayRecord({name: Array(model.pop(name)) for name in list(model)})
        strategy = flower.TimedFedAvg(settings["hospitals"], validate=False)
        final_arrays = strategy.start(grid, initial_arrays, settings["rounds"]).arrays
        common.check_aggregated_tensor(
            final_arrays["t00"].numpy(),
            settings["megabytes"],
            settings["hospitals"],
            settings["rounds"],
        )


@client_app.train()
def simulate_training(message: Message, context: Context) -> Message:
    common.record_timestamp("training")
    delta, image_count = common.get_hospital_update(context.node_config["hospital"])
    arrays = {
        name: Array(array.numpy() + delta) for name, array in message.content["arrays"].items()
    }
    reply = {"arrays": ArrayRecord(arrays), "metrics": MetricRecord({"num-examples": image_count})}
    return Message(RecordDict(reply), reply_to=message)


def main() -> None:
    options = common.parse_arguments(__doc__)
    with common.open_process_group(flower.ENVIRONMENT) as group:
        superlink_pid = flower.start_deployment(group, options.hospitals)
        with common.PeakMemoryMonitor(lambda: [superlink_pid]) as memory_monitor:
            flower.run_app(group, MODULE, MODULE, vars(options))
        common.print_measurements(memory_monitor)


if __name__ == "__main__":
    main()
