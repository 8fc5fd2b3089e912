"""A test engine whose model is the mean label. The setting `fault` selects a fault to inject."""

import csv
import json
import os
import subprocess
import sys
import threading
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import numpy as np
from safetensors.numpy import load_file, save_file

PLATFORM_VARS = json.loads(Path(sys.argv[1]).read_text())
SETTINGS = json.loads(Path(PLATFORM_VARS["input_user_vars"]).read_text())
FAULT = SETTINGS.get("fault")
OUTPUT_DIRECTORY = Path(PLATFORM_VARS["output_model"])


def log_visible_inputs(use_case, log_path):
    """Append the files and mammofed variables that the engine can read to `log_path`."""
    root = OUTPUT_DIRECTORY.parent
    paths = [str(path.relative_to(root)) for path in root.glob("*/**/*") if path.is_file()]
    variable_names = [name for name in os.environ if name.startswith("MAMMOFED_")]
    with log_path.open("a") as log_file:
        print(json.dumps([use_case, paths, variable_names]), file=log_file)


def run_use_case(use_case):
    if log_path := SETTINGS.get("seen"):
        log_visible_inputs(use_case, Path(log_path))
    if FAULT == "die":
        os._exit(3)
    if FAULT == "hang":
        Path(SETTINGS["pid"]).write_text(str(subprocess.Popen(["sleep", "600"]).pid))
        threading.Event().wait()
    if FAULT == "fail":
        return {"SUCCESS": False, "message": "Jo Smith's file is odd"}
    if FAULT == "link":
        (OUTPUT_DIRECTORY / "key").symlink_to(sys.argv[1])
    elif use_case.startswith("training"):
        with Path(PLATFORM_VARS["input_data_training"]["tabular"], "labels.csv").open() as file:
            labels = [int(row["birads"]) for row in csv.DictReader(file)]
        save_file(
            {"mean": np.float32([np.mean(labels)]), "steps": np.array([7])},
            OUTPUT_DIRECTORY / "w.safetensors",
        )
    elif use_case.startswith("evaluating"):
        mean = float(load_file(Path(PLATFORM_VARS["input_model"], "w.safetensors"))["mean"][0])
        metrics = [
            {"name": "mean", "value": mean, "description": "Jo Smith"},
            {"name": "/Jo", "value": 1},
        ]
        Path(PLATFORM_VARS["output_evaluation_results"]).write_text(
            json.dumps({"evaluation_metrics": metrics})
        )
    elif use_case.startswith("inferencing"):
        Path(PLATFORM_VARS["output_inference_results"], "own.txt").write_text("answers")
    return {"SUCCESS": True}


def handle_run_request(query):
    url = urlsplit(query["callback_url"][0])
    body = json.dumps(run_use_case(query["use_case"][0])).encode()
    connection = HTTPConnection(url.netloc)
    connection.request("POST", url.path, iter([body[:5], body[5:]]))  # A chunked body.
    connection.getresponse()


class ApiHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(503 if FAULT == "unready" else 200)
        self.end_headers()

    def do_POST(self):
        if self.path == "/api/end":
            os._exit(0)
        self.rfile.read(2)
        self.do_GET()
        threading.Thread(
            target=handle_run_request, args=[parse_qs(urlsplit(self.path).query)]
        ).start()


HTTPServer((PLATFORM_VARS["api_host"], int(PLATFORM_VARS["api_port"])), ApiHandler).serve_forever()
