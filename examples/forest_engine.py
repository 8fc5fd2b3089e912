"""An example engine without PyTorch: a random forest, merged by pooling trees, stored as JSON.

    pip install numpy pillow scikit-learn
    mammofed engine check -- python forest_engine.py

The engine does not import mammofed. Its settings are `trees`, the number of trees added in each
round, and `most_trees`, the maximum number of trees in a model.
"""

import csv
import json
import os
import threading
import traceback
from contextlib import closing
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, urlsplit

import numpy as np
from PIL import Image

PLATFORM_VARS = json.loads(Path(os.environ.get("PLATFORM_VARS", "/platform_vars.json")).read_text())
SETTINGS = {"trees": 40, "most_trees": 400} | json.loads(
    Path(PLATFORM_VARS["input_user_vars"]).read_text()
)

Tree = dict[str, list[Any]]


def extract_features(path: Path) -> np.ndarray:
    """Return the intensity statistics and the local contrast at three scales of the PNG `path`."""
    image = Image.open(path).convert("F")
    pixels = np.asarray(image)
    breast = pixels[pixels > 0] if pixels.any() else pixels.ravel()
    features = [*np.percentile(breast, [10, 50, 90, 99, 99.9]), breast.std()]
    for factor in (2, 4, 8):
        fine = image.reduce(factor)
        coarse = fine.reduce(4).resize(fine.size, Image.Resampling.BILINEAR)
        features += [*np.percentile(np.asarray(fine) - np.asarray(coarse), [90, 99, 100])]
    return np.array(features, np.float32) / np.float32(np.median(breast) + 1)


def load_dataset(directories: dict[str, str]) -> tuple[np.ndarray, np.ndarray]:
    with Path(directories["tabular"], "labels.csv").open() as file:
        rows = list(csv.DictReader(file))
    inputs = np.stack(
        [extract_features(Path(directories["imagery"], row["image"])) for row in rows]
    )
    return inputs, np.array([int(row["birads"]) for row in rows])


def load_forest(directory: str | Path) -> list[Tree]:
    return json.loads(Path(directory, "forest.json").read_text())


def save_forest(trees: list[Tree]) -> None:
    Path(PLATFORM_VARS["output_model"], "forest.json").write_text(
        json.dumps(trees[: SETTINGS["most_trees"]])
    )


def fit_trees() -> list[Tree]:
    from sklearn.ensemble import RandomForestClassifier  # Only training requires scikit-learn.

    forest = RandomForestClassifier(
        SETTINGS["trees"], min_samples_leaf=2, random_state=PLATFORM_VARS.get("seed")
    )
    forest.fit(*load_dataset(PLATFORM_VARS["input_data_training"]))
    class_projection = np.eye(5)[forest.classes_ - 1]
    return [
        {
            "left": tree.children_left.tolist(),
            "right": tree.children_right.tolist(),
            "feature": tree.feature.tolist(),
            "threshold": tree.threshold.tolist(),
            "shares": (tree.value[:, 0] @ class_projection).round(4).tolist(),
        }
        for tree in (estimator.tree_ for estimator in forest.estimators_)
    ]


def predict_probabilities(inputs: np.ndarray) -> np.ndarray:
    def find_leaf_probabilities(tree: Tree, row: np.ndarray) -> list[float]:
        node = 0
        while tree["left"][node] > node:  # A leaf's child index is -1.
            goes_left = row[tree["feature"][node]] <= tree["threshold"][node]
            node = max(tree["left" if goes_left else "right"][node], node + 1)
        return tree["shares"][node]

    trees = load_forest(PLATFORM_VARS["input_model"])
    return np.array(
        [np.mean([find_leaf_probabilities(tree, row) for tree in trees], axis=0) for row in inputs]
    )


def merge_forests() -> None:
    """Interleave the trees of the input forests, newest first, and remove duplicates."""
    forests = [
        load_forest(directory)
        for directory in sorted(Path(PLATFORM_VARS["input_models"]).iterdir())
    ]
    unique_trees = {}
    for index in range(max(map(len, forests))):
        for forest in forests:
            if index < len(forest):
                unique_trees[json.dumps(forest[index])] = forest[index]
    save_forest(list(unique_trees.values()))


def evaluate_forest() -> None:
    inputs, labels = load_dataset(PLATFORM_VARS["input_data_evaluation"])
    predictions = predict_probabilities(inputs).argmax(axis=1) + 1
    metrics = [
        {"name": "accuracy", "value": np.mean(predictions == labels)},
        {"name": "within one class", "value": np.mean(abs(predictions - labels) <= 1)},
    ]
    Path(PLATFORM_VARS["output_evaluation_results"]).write_text(
        json.dumps({"evaluation_metrics": metrics})
    )


def run_inference() -> None:
    paths = sorted(Path(PLATFORM_VARS["input_data_inference"]["breast"]["raw"]).iterdir())
    probabilities = predict_probabilities(np.stack([extract_features(path) for path in paths]))
    with Path(PLATFORM_VARS["output_inference_results"], "predictions.csv").open(
        "w", newline=""
    ) as file:
        rows = ([path.name, *row] for path, row in zip(paths, probabilities.tolist(), strict=True))
        csv.writer(file).writerows([["image", 1, 2, 3, 4, 5], *rows])


USE_CASES = {
    "training_from_scratch": lambda: save_forest(fit_trees()),
    "training_from_pretrained_model": lambda: save_forest(
        fit_trees() + load_forest(PLATFORM_VARS["input_model"])
    ),
    "merging_models": merge_forests,
    "evaluating_from_pretrained_model": evaluate_forest,
    "inferencing_from_pretrained_model": run_inference,
}


def run_use_case(use_case: str, callback_url: str) -> None:
    try:
        USE_CASES[use_case]()
        payload: dict[str, Any] = {"SUCCESS": True}
    except Exception:
        payload = {"SUCCESS": False, "message": traceback.format_exc()}
    url, headers = urlsplit(callback_url), {"Content-Type": "application/json"}
    with closing(HTTPConnection(url.netloc)) as connection:
        connection.request("POST", f"{url.path}?{url.query}", json.dumps(payload), headers)
        connection.getresponse()


class ApiHandler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        self.send_status(self.path == PLATFORM_VARS["api_ping_url"])

    def do_POST(self) -> None:
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        if url.path == PLATFORM_VARS["api_run_url"]:
            query = {name: values[0] for name, values in parse_qs(url.query).items()}
            threading.Thread(
                target=run_use_case, args=[query["use_case"], query["callback_url"]]
            ).start()
        elif url.path == PLATFORM_VARS["api_end_url"]:
            threading.Thread(target=self.server.shutdown).start()
        self.send_status(url.path in (PLATFORM_VARS["api_run_url"], PLATFORM_VARS["api_end_url"]))

    def send_status(self, is_known_path: bool) -> None:
        self.send_response(200 if is_known_path else 404)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


if __name__ == "__main__":
    HTTPServer(
        (PLATFORM_VARS["api_host"], int(PLATFORM_VARS["api_port"])), ApiHandler
    ).serve_forever(0.02)
