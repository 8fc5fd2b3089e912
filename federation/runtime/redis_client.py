"""The hub's synchronous Redis client."""

from functools import cache

from django.conf import settings
from redis import Redis
from redis.backoff import NoBackoff
from redis.retry import Retry


@cache
def get_redis_client() -> Redis:
    # One retry reconnects after a Redis restart; an outage still fails immediately.
    client: Redis = Redis.from_url(
        settings.HUB.redis_url,
        socket_connect_timeout=2,
        socket_timeout=5,
        retry=Retry(NoBackoff(), 1),
    )
    return client
