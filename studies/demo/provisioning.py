"""Create the demo's users and hospitals, through the same services as a production hub."""

import secrets
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from django.conf import settings
from django.contrib.auth.hashers import make_password

from federation.accounts.models import User
from federation.formats.worker_settings import PreviewPolicy, WorkerSettings
from federation.hospitals.members import appoint_member
from federation.hospitals.models import Hospital, Role
from federation.hospitals.services import issue_token, register_hospital
from federation.worker.enrolment import enrol_worker
from studies.demo.sources import HospitalSource


def get_or_create_coordinator() -> User:
    return User.objects.get_or_create(username="coordinator", defaults={"is_coordinator": True})[0]


def enrol_source(source: HospitalSource, *, worker_directory: Path, actor: User) -> Hospital:
    """Register `source` if it is new, and enrol a worker for it in `worker_directory`.

    Enrolment is repeated at every start, because the port or the images may have changed.
    """
    if existing_hospital := Hospital.objects.filter(name__iexact=source.name).first():
        instructions = issue_token(hospital=existing_hospital, actor=actor)
    else:
        instructions = register_hospital(
            name=source.name, description=source.description, actor=actor
        )
    worker_settings = WorkerSettings(
        images=source.image_directory,
        labels=source.label_table,
        previews=PreviewPolicy.FULL if source.label_table else PreviewPolicy.OFF,
        is_repository=not source.label_table,
        suppress_single_patient_classes=False,  # The demo's user can read the images.
    )
    enrol_worker(
        data_directory=worker_directory,
        hub_url=settings.HUB.url,
        token=instructions.token,
        settings=worker_settings,
    )
    return instructions.hospital


def get_or_create_member(hospital: Hospital, role: Role) -> User:
    user, _ = User.objects.get_or_create(username=f"{hospital.name}-{role}")
    appoint_member(hospital=hospital, user=user, role=role)
    return user


def reset_passwords(users: list[User]) -> dict[str, str]:
    """Set a random password for each of `users`, and return the passwords by username.

    Passwords are reset at every start, so that none has to be stored in plain text.
    """
    passwords = [secrets.token_hex(8) for _ in users]
    with ThreadPoolExecutor() as pool:
        for user, password_hash in zip(users, pool.map(make_password, passwords), strict=True):
            User.objects.filter(pk=user.pk).update(password=password_hash)
    return {user.username: password for user, password in zip(users, passwords, strict=True)}
