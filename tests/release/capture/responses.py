"""Record the release's REST responses, for the tests to replay."""

import hashlib

import safetensors.numpy

STUDY_ROUTES = (
    *("", "members/", "invitations/", "curation/", "rules/", "images/", "decisions/", "review/"),
    *("harmonisation/", "datasets/", "runs/", "experiments/", "models/"),
    *("images/?split=train", "images/?split=validation", "images/?split=test"),
)


class Recorder:
    def __init__(self, api, tokens):
        self.api = api
        self.tokens = tokens
        self.responses = []

    def record(self, path, username="cora"):
        """Record every page of `path`, and return the body or a list's items."""
        headers = {"Authorization": f"Bearer {self.tokens[username]}"}
        response = self.api.get(path, headers=headers)
        body = response.json()
        self.responses.append(
            {"username": username, "path": path, "status": response.status_code, "body": body}
        )
        if not (isinstance(body, dict) and "results" in body):
            return body
        if not body["next"]:
            return body["results"]
        next_path = body["next"].removeprefix(str(self.api.base_url))
        return body["results"] + self.record(next_path, username)


def record_hub(api, manifest):
    recorder = Recorder(api, manifest["tokens"])
    record = recorder.record
    for hospital in record("hospitals/"):
        record(f"hospitals/{hospital['id']}/")
        record(f"hospitals/{hospital['id']}/inventory/")
    for name in ("east", "north", "west"):
        record(f"hospitals/{manifest['hospitals'][name]}/departures/", f"{name}-steward")
    inferences_path = f"hospitals/{manifest['hospitals']['east']}/inferences/"
    for inference in record(inferences_path, "east-clinician"):
        record(f"inferences/{inference['id']}/", "east-clinician")

    for study in record("studies/"):
        record(f"studies/{study['id']}/")
    study_path = f"studies/{manifest['study']}/"
    bodies = {route: record(study_path + route) for route in STUDY_ROUTES}
    for dataset in bodies["datasets/"]:
        record(f"datasets/{dataset['id']}/")
        record(f"datasets/{dataset['id']}/since/{manifest['dataset']}/")
    for run in manifest["runs"].values():
        record_run(recorder, run)
    runs = manifest["runs"]
    record(f"{study_path}comparison/?run={runs['small']}&run={runs['best']}")
    for experiment in bodies["experiments/"]:
        record(f"experiments/{experiment['id']}/")
    for model in bodies["models/"]:
        record(f"models/{model['id']}/")
        record(f"models/{model['id']}/evaluations/")

    # Record the permitted and the forbidden requests of each role.
    for username in manifest["tokens"]:
        for path in ("hospitals/", "studies/", study_path, inferences_path, "audit/"):
            record(path, username)
    return recorder.responses


def record_run(recorder, run):
    for route in ("", "curves/", "results/"):
        recorder.record(f"runs/{run}/{route}")


def hash_downloads(api, manifest):
    """Return the hashes of each registered model file and each run's tensors in `manifest`."""
    file_hashes, tensor_hashes = {}, {}
    for model in api.get(f"studies/{manifest['study']}/models/").json()["results"]:
        extension = "safetensors" if model["id"] == manifest["model"] else "zip"
        path = f"models/{model['id']}/as/{extension}/"
        file_hashes[path] = hashlib.sha256(api.get(path).raise_for_status().content).hexdigest()
    for name in ("small", "paper", "pretrained", "best", "centralised"):
        path = f"runs/{manifest['runs'][name]}/model/"
        tensors = safetensors.numpy.load(api.get(path).raise_for_status().content)
        tensor_hashes[path] = {
            key: hashlib.sha256(tensor.tobytes()).hexdigest() for key, tensor in tensors.items()
        }
    return {"file_hashes": file_hashes, "tensor_hashes": tensor_hashes}
