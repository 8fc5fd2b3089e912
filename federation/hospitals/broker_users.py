"""Redis ACL users: one per hospital, permitted only to pop from that hospital's queue."""

import logging

from redis import RedisError

from federation.hospitals.models import Hospital
from federation.protocol import get_broker_key_prefix, get_broker_username
from federation.runtime.redis_client import get_redis_client

log = logging.getLogger(__name__)

COMMAND_RULES = ("-@all", "+ping", "+brpop", "+client|setinfo")


def sync_broker_users() -> None:
    """Synchronise the Redis ACL users with the database. A Redis restart deletes them."""
    try:
        acl_entries = map(str, get_redis_client().acl_list())
        entries_by_username = {_parse_username(entry): entry for entry in acl_entries}
        for hospital_id, password_digest in Hospital.objects.values_list("pk", "broker_digest"):
            entry = entries_by_username.get(get_broker_username(hospital_id))
            if entry and password_digest and f"#{password_digest}" in entry:
                continue
            if entry:  # Redis closes a user's open connections only when the user is deleted.
                get_redis_client().acl_deluser(get_broker_username(hospital_id))
            if password_digest:
                _create_broker_user(hospital_id, password_digest)
    except RedisError as error:
        log.warning("Updating the Redis ACL users failed; the reconciler will retry: %s", error)


def _parse_username(acl_entry: str) -> str:
    return acl_entry.split()[1]


def _create_broker_user(hospital_id: int, password_digest: str) -> None:
    rules = (
        "reset",
        "on",
        f"#{password_digest}",
        f"~{get_broker_key_prefix(hospital_id)}*",
        "resetchannels",
    )
    username = get_broker_username(hospital_id)
    get_redis_client().execute_command("ACL", "SETUSER", username, *rules, *COMMAND_RULES)
