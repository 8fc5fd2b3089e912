"""Long polling for workers that cannot reach Redis. The hub pops from the worker's queue."""

import json
from functools import cache
from uuid import UUID

from django.conf import settings
from redis.asyncio import Redis

from federation import protocol


@cache
def _get_async_redis_client() -> Redis:
    timeout = protocol.POLL_SECONDS + 1
    client: Redis = Redis.from_url(
        settings.HUB.redis_url,
        socket_connect_timeout=2,
        socket_timeout=timeout,
        max_connections=2000,
    )
    return client


async def poll_job_notifications(hospital_id: int) -> protocol.JobNotifications:
    """Wait up to the poll timeout for one job notification for `hospital_id`."""
    queue_entry = await _get_async_redis_client().brpop(
        [protocol.get_queue_name(hospital_id)], protocol.POLL_SECONDS
    )
    if not queue_entry:
        return protocol.JobNotifications(notifications=[])
    headers = json.loads(queue_entry[1])["headers"]
    kind = next(kind for kind in protocol.JobType if kind.task_name == headers["task"])
    return protocol.JobNotifications(
        notifications=[protocol.JobNotification(UUID(headers["id"]), kind)]
    )
