"""Generation and rotation of the worker's secrets. A crash leaves a valid pair in `site.json`."""

from pathlib import Path

from federation import protocol
from federation.common.tokens import compute_digest, generate_token
from federation.formats.worker_settings import WorkerConfig, WorkerSecrets
from federation.worker.config import edit_config, load_config
from federation.worker.egress import Egress
from federation.worker.errors import UnknownWorkerError


def generate_secrets() -> WorkerSecrets:
    return WorkerSecrets(credential=generate_token(), broker_password=generate_token())


def compute_secret_digests(secrets: WorkerSecrets) -> protocol.Credentials:
    return protocol.Credentials(
        credential_digest=compute_digest(secrets.credential),
        broker_digest=compute_digest(secrets.broker_password),
    )


def rotate_credentials(data_directory: Path) -> None:
    with edit_config(data_directory) as config:
        if config.pending_secrets is None:
            config.pending_secrets = generate_secrets()
    complete_pending_rotation(data_directory)


def complete_pending_rotation(data_directory: Path) -> WorkerConfig:
    """Activate `pending_secrets`, if set, and return the configuration.

    The hub may have applied the rotation already, in which case it accepts only the new secrets.
    """
    config = load_config(data_directory)
    if config.pending_secrets is None:
        return config
    with edit_config(data_directory) as config:
        if new_secrets := config.pending_secrets:
            digests = compute_secret_digests(new_secrets)
            old_egress = Egress.from_config(config)
            config.credential = new_secrets.credential
            config.broker_password = new_secrets.broker_password
            try:
                old_egress.send_credential_digests(digests)
            except UnknownWorkerError:
                Egress.from_config(config).send_credential_digests(digests)
            config.pending_secrets = None
    return config
