"""Update notifications for live pages, over Redis pub/sub."""

from contextlib import suppress

from django.db import transaction
from redis import RedisError

from federation.runtime.redis_client import get_redis_client

UPDATES_CHANNEL = "hub:live"


def publish_update(topic: str) -> None:
    """Publish `topic` after the current transaction commits, so that its consumers refresh."""

    def publish_topic() -> None:
        with suppress(RedisError):
            get_redis_client().publish(UPDATES_CHANNEL, topic)

    transaction.on_commit(publish_topic)
