import subprocess
import sys

HUB_MODULES = [
    "training.aggregation.table",
    "training.evaluation.metrics",
    "training.evaluation.predictions",
    "training.networks.pretrained",
    "training.strategies.table",
    "training.trainers.table",
]


def test_modules_that_the_hub_uses_do_not_import_torch():
    program = f"import sys, {', '.join(HUB_MODULES)}; print('torch' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "False"
