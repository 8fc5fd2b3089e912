"""Populate a hub and its hospitals through the release's commands, REST API and pages."""

import json
import re
from urllib.parse import urlsplit

import httpx
import pydicom
from inputs import LETTER_CODES
from pynetdicom import AE

from federation.hub.supervisor import free_port
from federation.worker.site import Secrets, editing
from tests.rig.consortium import PASSWORD, submit
from tests.rig.processes import mammofed
from tests.rig.waiting import until

TOTP_SECRET = "JBSWY3DPEHPK3PXPJBSWY3DPEHPK3PXP"
TABLE_OPTIONS = [
    *("--encoding", "cp1252", "--sheet", "Final", "--date-order", "dmy"),
    *("--column", "birads=Lecture", "--column", "side=Sein", "--value", "side:D=R"),
    *(f"--value={code}={birads}" for birads, code in LETTER_CODES.items()),
    *("--patient-from", "name", "--patient-pattern", r"-(\d{4})_"),
]
RULES = {
    "birads_0": "keep",
    "birads_6": "keep",
    "special_view": "keep",
    "suspected_clips": "keep",
    "bad_scan": "exclude",
    "uncertain_mask": "keep",
    "tag_conflict": "keep",
    "min_pixels": 200,
    "views": "stated",
    "min_images": 4,
}
SHORT_RUN = {"rounds": 1, "input_size": 128}
CENTRALISED_RUN = SHORT_RUN | {"mode": "centralised", "seed": 3}
PAUSED_RUN = {
    "rounds": 6,
    "local_epochs": 4,
    "input_size": 128,
    "strategy": "fedadam",
    "server_rate": 0.002,
    "learning_rate": 0.0005,
    "batch_size": 8,
    "class_weights": True,
    "augment": True,
    "seed": 3,
}

CREATE_CREDENTIALS = f"""
import json
from allauth.mfa.recovery_codes.internal.auth import RecoveryCodes
from allauth.mfa.totp.internal.auth import TOTP
from federation.accounts.models import User
from federation.accounts.services import create_api_token
viewer = User.objects.get(username="viewer")
TOTP.activate(viewer, "{TOTP_SECRET}")
RecoveryCodes.activate(viewer)
User.objects.update(email="people@hub.example")
print(json.dumps({{user.username: create_api_token(user=user) for user in User.objects.all()}}))
"""
# The release cannot issue these credentials with a lifetime of more than a year.
POSTPONE_EXPIRY = """
from knox.models import AuthToken
from federation.accounts.models import Invitation
from federation.hospitals.models import Hospital
from studies.review.models import Claim
expiry = "2200-01-01T00:00:00Z"
AuthToken.objects.update(expiry=expiry)
Invitation.objects.update(expires_at=expiry)
Hospital.objects.filter(name="south").update(token_expires_at=expiry)
Claim.objects.update(ends_at=expiry)
"""


class Scenario:
    """Steps that populate a deployment and record the ids and secrets for tests in `manifest`."""

    def __init__(self, consortium, input_directory, export_directory, proxy_url):
        self.consortium = consortium
        self.input_directory = input_directory
        self.export_directory = export_directory
        self.proxy_url = proxy_url
        self.pacs_port = free_port()
        self.runs = {}
        self.manifest = {
            "password": PASSWORD,
            "totp_secret": TOTP_SECRET,
            "hospitals": consortium.ids,
            "runs": self.runs,
            "centralised_settings": CENTRALISED_RUN,
        }

    def populate(self):
        for step in (
            self.enrol_hospitals,
            self.create_study,
            self.create_users,
            self.curate_images,
            self.enrol_repository,
            self.complete_runs,
            self.run_model_jobs,
            self.interrupt_runs,
            self.create_pending_state,
        ):
            print(step.__name__, flush=True)
            step()

    def enrol_hospitals(self):
        consortium, inputs = self.consortium, self.input_directory
        consortium.url_for_hospitals = consortium.url.replace("http:", "https:")
        consortium.add_hospital(
            "east",
            inputs / "east",
            *("--labels", inputs / "east-labels.xlsx", *TABLE_OPTIONS),
            *("--previews", "cleaned", "--min-patients", 2),
            *("--opt-out", inputs / "east-opt-outs.csv"),
            *("--ca", inputs / "ca.pem", "--proxy", self.proxy_url, "--https-only"),
        )
        consortium.url_for_hospitals = consortium.url
        consortium.add_hospital("north", inputs / "north", "--min-patients", 1)
        consortium.add_hospital("west", inputs / "west", "--min-patients", 3, "--previews", "off")
        consortium.at(
            "east",
            *("pacs", "--listen", f"127.0.0.1:{self.pacs_port}", "--title", "EASTWORKER"),
            *("--allow", "EASTPACS", "--from", "127.0.0.0/24"),
        )
        self.install_engine("1", {"note": "kept"})
        self.install_engine("failing", {"fault": "fail"})
        for name in consortium.ids:
            consortium.start_worker(name)
        consortium.workers["east"].wait_for("Receiving images")
        self.send_pacs_images()

    def install_engine(self, version, settings):
        settings_file = self.consortium.folder / "engine-settings.json"
        settings_file.write_text(json.dumps(settings))
        arguments = ["engine", "add", "mean", version, "--settings", settings_file, "--timeout", 90]
        # Run through `env`, since the release would store the interpreter's absolute path.
        command = ["--", "env", "python", self.input_directory / "engine.py", "{vars}"]
        for name in ("east", "north"):
            self.consortium.at(name, *arguments, *command)
        mammofed(*arguments, "--hub", *command, **self.consortium.settings)

    def send_pacs_images(self):
        datasets = [pydicom.dcmread(path) for path in (self.input_directory / "pacs").iterdir()]
        sender = AE("EASTPACS")
        sender.add_requested_context(datasets[0].SOPClassUID, pydicom.uid.ExplicitVRLittleEndian)
        association = sender.associate("127.0.0.1", self.pacs_port, ae_title="EASTWORKER")
        for dataset in datasets:
            assert association.send_c_store(dataset).Status == 0
        association.release()

    def create_study(self):
        consortium = self.consortium
        hospitals = [{"hospital": consortium.ids[name]} for name in ("east", "north")]
        study = consortium.post("studies/", name="Pilot", description="Études", hospitals=hospitals)
        self.study = self.manifest["study"] = study["id"]
        for name in ("east", "north"):
            self.submit_participation_action(name, self.study, "accept")

        hospitals = [{"hospital": consortium.ids[name]} for name in ("north", "west")]
        declined_study = consortium.post("studies/", name="Declined", hospitals=hospitals)["id"]
        self.submit_participation_action("north", declined_study, "leave")

    def submit_participation_action(self, hospital, study, action):
        path = f"/hospitals/{self.consortium.ids[hospital]}/studies/{study}/{action}/"
        assert submit(self.consortium.stewards[hospital], path).is_redirect

    def create_users(self):
        consortium = self.consortium
        for username, role in (("viewer", "viewer"), ("study-coordinator", "coordinator")):
            invitation = consortium.post(f"studies/{self.study}/invitations/", role=role)
            self.sign_up(username, invitation["link"])
        steward = consortium.stewards["east"]
        invitation = steward.post(
            f"/api/v1/hospitals/{consortium.ids['east']}/invitations/",
            json={"role": "clinician"},
            headers={"X-CSRFToken": steward.cookies["csrftoken"]},
        )
        self.sign_up("east-clinician", invitation.raise_for_status().json()["link"])

        with httpx.Client(base_url=consortium.url, trust_env=False, timeout=60) as administrator:
            administrator.get("/sign-in/")
            submit(administrator, "/sign-in/", login="cora", password=PASSWORD)
            for username in ("hub-coordinator", "deactivated"):
                page = submit(administrator, "/people/", role="coordinator").text
                token = re.search(r"/invitations/([\w-]{20,})/", page)[1]
                self.sign_up(username, f"/invitations/{token}/")
            self.manifest["tokens"] = json.loads(self.run_hub_code(CREATE_CREDENTIALS))
            last_user_id = len(self.manifest["tokens"])
            assert submit(administrator, f"/people/{last_user_id}/switch/").is_redirect

    def sign_up(self, username, link):
        path = urlsplit(link).path
        with httpx.Client(base_url=self.consortium.url, trust_env=False, timeout=60) as browser:
            browser.get(path)
            account = {"username": username, "password1": PASSWORD, "password2": PASSWORD}
            assert submit(browser, path, **account).is_redirect

    def run_hub_code(self, code):
        return mammofed("manage", "shell", "-v0", "-c", code, **self.consortium.settings)

    def send_user_request(self, username, method, path, **body):
        headers = {"Authorization": f"Bearer {self.manifest['tokens'][username]}"}
        response = self.consortium.api.request(method, path, json=body, headers=headers)
        assert response.is_success, response.text
        return response.json()

    def list_images(self, hospital, query):
        path = f"studies/{self.study}/images/?hospital={self.consortium.ids[hospital]}&{query}"
        return [image["id"] for image in self.consortium.get(path)["results"]]

    def curate_images(self):
        study_path = f"studies/{self.study}"
        self.send_user_request("cora", "PATCH", f"{study_path}/rules/", **RULES)
        self.send_user_request(
            "cora", "PUT", f"{study_path}/harmonisation/", normalisation="min_max"
        )
        until(lambda: self.list_images("east", "reason=unlabelled"), 120)
        east_images = self.list_images("east", "status=ok&view=CC")
        north_images = until(lambda: self.list_images("north", "status=ok&view=CC"), 120)

        def submit_decision(images, action, ground):
            body = {"images": images, "action": action, "ground": ground, "note": f"To {action}."}
            return self.send_user_request(
                "study-coordinator", "POST", f"{study_path}/decisions/", **body
            )

        submit_decision(north_images[:1], "exclude", "bad_mask")
        submit_decision(self.list_images("north", "cause=implant")[:1], "keep", "acceptable")
        undone_decision = submit_decision(north_images[1:3], "exclude", "other")
        self.consortium.post(f"decisions/{undone_decision['id']}/undo/")
        submit_decision(east_images[:3], "review", "doubtful_label")
        for image, action, body in (
            (east_images[0], "review", {"ground": "false_alarm"}),
            (east_images[1], "review", {"ground": "bad_scan"}),
            (east_images[3], "birads", {"birads": 4, "basis": "report"}),
        ):
            self.send_user_request("east-clinician", "POST", f"images/{image}/{action}/", **body)
        self.consortium.dataset = self.manifest["dataset"] = self.freeze_dataset()

    def freeze_dataset(self):
        settings = {"validation_percent": 25, "test_percent": 25, "seed": 7}
        path = f"studies/{self.study}/datasets/"
        return until(lambda: self.consortium.api.post(path, json=settings).json().get("id"), 60)

    def enrol_repository(self):
        consortium = self.consortium
        for name in ("east", "north"):
            consortium.at(name, "export", self.export_directory, "--size", 128)
        registration = consortium.post("hospitals/", name="repository", description="Holds exports")
        repository = consortium.ids["repository"] = registration["hospital"]["id"]
        options = ["--repository", "--images", self.export_directory, "--min-patients", 1]
        consortium.at("repository", "enrol", consortium.url, registration["token"], *options)
        consortium.start_worker("repository")
        until(lambda: consortium.get(f"hospitals/{repository}/inventory/").get("indexed_at"), 120)

    def complete_run(self, name, expected_state="completed", **settings):
        self.runs[name] = self.consortium.launch(**settings)
        run = self.consortium.await_run(self.runs[name])
        assert run["state"] == expected_state, run

    def complete_runs(self):
        consortium = self.consortium
        frozen_run = SHORT_RUN | {"preset": "pretrained", "task": "suspicious"}
        self.complete_run(
            "small",
            rounds=2,
            input_size=128,
            strategy="fedprox",
            proximal_mu=0.1,
            patience=5,
            seed=3,
        )
        self.complete_run(
            "paper", preset="paper", task="suspicious", learning_rate=0.003, **SHORT_RUN
        )
        self.complete_run("pretrained", **frozen_run)
        self.complete_run("best", preset="best", rounds=1, input_size=256)
        self.complete_run("centralised", **CENTRALISED_RUN)
        self.complete_run(
            "continued",
            start_from=self.runs["pretrained"],
            mode="local",
            hospital=consortium.ids["north"],
        )
        self.complete_run("engine", engine="mean:1", strategy="fedavg", **SHORT_RUN)
        self.complete_run("failed", "failed", engine="mean:failing", strategy="fedavg", **SHORT_RUN)
        path = f"datasets/{consortium.dataset}/cross-validation/"
        consortium.api.post(
            path, json=frozen_run, headers={"Idempotency-Key": "folds"}
        ).raise_for_status()
        for run in consortium.get(f"studies/{self.study}/runs/")["results"]:
            consortium.await_run(run["id"])

        self.runs["quorum"] = consortium.launch(
            **frozen_run | {"rounds": 3, "deadline_minutes": 0.02, "quorum": 1}
        )
        (consortium.folder / "north" / "paused").touch()
        assert consortium.await_run(self.runs["quorum"])["absences"]
        consortium.at("north", "resume")

    def run_model_jobs(self):
        consortium = self.consortium
        hospitals = [
            {"hospital": consortium.ids[name], "test_only": name == "west"}
            for name in ("east", "north", "west")
        ]
        self.send_user_request(
            "cora", "PUT", f"studies/{self.study}/hospitals/", hospitals=hospitals
        )
        self.submit_participation_action("west", self.study, "accept")
        self.manifest["latest_dataset"] = self.freeze_dataset()

        model = consortium.post(f"runs/{self.runs['small']}/register/", name="Screening")["id"]
        consortium.post(f"runs/{self.runs['engine']}/register/", name="Screening")
        self.manifest["model"] = model
        evaluations_path = f"models/{model}/evaluations/"
        consortium.post(evaluations_path, hospital=consortium.ids["west"])
        inferences_path = f"hospitals/{consortium.ids['east']}/inferences/"
        self.send_user_request("east-clinician", "POST", inferences_path, model=model)
        for username, path in (("cora", evaluations_path), ("east-clinician", inferences_path)):
            self.wait_for_model_job(username, path)

    def wait_for_model_job(self, username, path):
        until(
            lambda: self.send_user_request(username, "GET", path)["results"][0]["state"] == "done",
            60,
        )

    def interrupt_runs(self):
        consortium = self.consortium
        paused_run = self.runs["paused"] = consortium.launch(**PAUSED_RUN)
        consortium.await_run(paused_run, lambda run: run["rounds_completed"] >= 2, pause=0.01)
        run = consortium.post(f"runs/{paused_run}/pause/")
        assert run["rounds_completed"] <= PAUSED_RUN["rounds"] - 2, run

        # Cancelled before a round ends, since fine-tuned weights do not compress.
        self.runs["cancelled"] = consortium.launch(
            preset="pretrained", fine_tune=True, input_size=128
        )
        consortium.post(f"runs/{self.runs['cancelled']}/cancel/")

    def create_pending_state(self):
        consortium = self.consortium
        worklist_file = consortium.folder / "worklist.csv"
        consortium.at("east", "worklist", "write", worklist_file, "--clinician", "east-clinician")
        self.manifest["worklist"] = worklist_file.read_text()
        invitation = consortium.post(
            f"studies/{self.study}/invitations/", role="viewer", email="new@hub.example"
        )
        self.manifest["invitation_path"] = urlsplit(invitation["link"]).path
        registration = consortium.post("hospitals/", name="south")
        consortium.ids["south"] = registration["hospital"]["id"]
        self.manifest["enrolment_token"] = registration["token"]
        self.run_hub_code(POSTPONE_EXPIRY)

        for worker in consortium.workers.values():
            worker.process.terminate()
        for worker in consortium.workers.values():
            worker.stop()
        # Runs while the hub still reports the stopped workers as online, so that no job starts.
        experiment = consortium.post(f"datasets/{consortium.dataset}/experiment/", total_epochs=10)
        consortium.post(f"experiments/{experiment['id']}/cancel/")

        consortium.at("east", "pause")
        with editing(consortium.folder / "east") as config:
            # The state after `mammofed rotate` fails because the hub is unreachable.
            config.pending = Secrets.fresh()
