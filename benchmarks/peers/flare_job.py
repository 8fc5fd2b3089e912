"""The job that `flare` submits: FLARE's FedAvg, and executors that add a constant delta."""

from typing import Any

from nvflare.apis.executor import Executor
from nvflare.apis.fl_constant import FLMetaKey
from nvflare.apis.fl_context import FLContext
from nvflare.apis.shareable import Shareable
from nvflare.apis.signal import Signal
from nvflare.app_common.abstract.fl_model import FLModel
from nvflare.app_common.utils.fl_model_utils import FLModelUtils
from nvflare.app_common.workflows.fedavg import FedAvg

from benchmarks.peers import common


class TimedFedAvg(FedAvg):
    def __init__(self, megabytes: float, **settings: Any) -> None:
        super().__init__(**settings)
        self.megabytes = megabytes

    def run(self) -> None:
        try:
            super().run()
        except Exception:
            common.record_timestamp("failed")
            raise
        common.record_timestamp("finished")

    def load_model(self) -> FLModel:
        return FLModel(params=common.generate_random_model(self.megabytes))

    def update_model(self, model: FLModel, aggr_result: FLModel) -> FLModel:
        model = super().update_model(model, aggr_result)
        common.record_timestamp("aggregated")
        if self.current_round == self.num_rounds - 1:
            first_tensor = model.params["t00"]
            common.check_aggregated_tensor(
                first_tensor, self.megabytes, self.num_clients, self.num_rounds
            )
        return model


class HospitalExecutor(Executor):
    """An executor that runs in the job's thread, avoiding a Client API script's polling."""

    def execute(
        self, task_name: str, shareable: Shareable, fl_ctx: FLContext, abort_signal: Signal
    ) -> Shareable:
        common.record_timestamp("training")
        delta, image_count = common.get_hospital_update(
            int(fl_ctx.get_identity_name().removeprefix("site-"))
        )
        weights = FLModelUtils.from_shareable(shareable).params
        update = FLModel(
            params={name: tensor + delta for name, tensor in weights.items()},
            meta={FLMetaKey.NUM_STEPS_CURRENT_ROUND: image_count},
        )
        return FLModelUtils.to_shareable(update)
