from dataclasses import replace

import pytest

from federation.engines.errors import EngineError
from federation.engines.outputs import PREDICTIONS_FILE, read_predictions
from training.outcomes import BIRADS


def test_predictions_have_one_column_for_each_label_of_the_outcome(tmp_path):
    outcome = replace(BIRADS, classes=("no", "yes"), positive_classes=("yes",), extra_codes=())
    (tmp_path / PREDICTIONS_FILE).write_text("image,1,2\na.png,0.25,0.75\n")
    assert read_predictions(tmp_path, ["a.png"], outcome).tolist() == [[0.25, 0.75]]
    with pytest.raises(EngineError, match="image,1,2,3,4,5"):
        read_predictions(tmp_path, ["a.png"], BIRADS)
