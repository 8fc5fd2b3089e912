"""Rounds without training on Flower's deprecated `start_server`, with a gRPC stream per client."""

import sys
from typing import Any

import numpy as np
from flwr.client import NumPyClient, start_client
from flwr.common import Parameters, bytes_to_ndarray, ndarrays_to_parameters
from flwr.server import ClientManager, ServerConfig, start_server
from flwr.server.strategy import FedAvg
from numpy.typing import NDArray

from benchmarks.peers import common
from benchmarks.peers.flower_deployment import ENVIRONMENT, PORT

Tensors = list[NDArray[np.float32]]

ADDRESS = f"127.0.0.1:{PORT}"


class TimedFedAvg(FedAvg):
    def __init__(self, megabytes: float, hospital_count: int, round_count: int) -> None:
        super().__init__(
            fraction_evaluate=0,
            min_fit_clients=hospital_count,
            min_evaluate_clients=0,
            min_available_clients=hospital_count,
            accept_failures=False,
        )
        self.megabytes, self.round_count = megabytes, round_count

    def initialize_parameters(self, client_manager: ClientManager) -> Parameters:
        client_manager.wait_for(self.min_available_clients)
        common.record_timestamp("submitted")
        return ndarrays_to_parameters(list(common.generate_random_model(self.megabytes).values()))

    def aggregate_fit(self, server_round: int, results: Any, failures: Any) -> Any:
        aggregated, metrics = super().aggregate_fit(server_round, results, failures)
        if aggregated is None:
            raise RuntimeError(f"Client failures in round {server_round}: {failures}")
        common.record_timestamp("aggregated")
        if server_round == self.round_count:
            first_tensor = bytes_to_ndarray(aggregated.tensors[0])
            common.check_aggregated_tensor(
                first_tensor, self.megabytes, self.min_fit_clients, self.round_count
            )
            common.record_timestamp("finished")
        return aggregated, metrics


class HospitalClient(NumPyClient):
    def __init__(self, hospital_index: int) -> None:
        self.delta, self.image_count = common.get_hospital_update(hospital_index)

    def fit(self, parameters: Tensors, config: Any) -> tuple[Tensors, int, dict[str, Any]]:
        common.record_timestamp("training")
        return [tensor + self.delta for tensor in parameters], self.image_count, {}


def run_server(megabytes: float, hospital_count: int, round_count: int) -> None:
    strategy = TimedFedAvg(megabytes, hospital_count, round_count)
    start_server(server_address=ADDRESS, config=ServerConfig(round_count), strategy=strategy)


def run_client(hospital_index: int) -> None:
    start_client(
        server_address=ADDRESS, client=HospitalClient(hospital_index).to_client(), insecure=True
    )


def main() -> None:
    options = common.parse_arguments(__doc__)
    python_command = (sys.executable, "-c")
    import_statement = "from benchmarks.peers.flower_legacy import run_client, run_server"
    with common.open_process_group(ENVIRONMENT) as group:
        server_call = f"run_server({options.megabytes}, {options.hospitals}, {options.rounds})"
        server_pid = group.start_process(
            "server", *python_command, f"{import_statement}; {server_call}"
        )
        group.wait_for_port(PORT)
        with common.PeakMemoryMonitor(lambda: [server_pid]) as memory_monitor:
            for hospital_index in range(options.hospitals):
                group.start_process(
                    f"client-{hospital_index}",
                    *python_command,
                    f"{import_statement}; run_client({hospital_index})",
                )
            group.wait_until(lambda: common.read_timestamps("finished"))
        common.print_measurements(memory_monitor)


if __name__ == "__main__":
    main()
