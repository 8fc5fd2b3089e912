"""The base websocket consumer of every live page.

An update notification carries only a topic. Each web process then rebuilds the snapshot once for
all its consumers of the same subject. It also rebuilds every `REFRESH_SECONDS`, so a lost
notification only delays an update, and it rechecks each consumer's permission at that interval.
"""

import asyncio
import json
import logging
import weakref
from collections.abc import Hashable
from contextlib import suppress
from typing import Any

from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest
from redis import RedisError
from redis.asyncio import Redis

from federation.runtime.auth_user import AuthUser
from federation.web.database import run_database_read
from federation.web.updates import UPDATES_CHANNEL

log = logging.getLogger(__name__)

REFRESH_SECONDS = 3
MIN_REFRESH_INTERVAL_SECONDS = 0.1
MAX_QUEUED_SNAPSHOTS = 100
CLOSE_CODE_FORBIDDEN = 4403
CLOSE_CODE_SERVER_ERROR = 4500


class LiveConsumer(AsyncWebsocketConsumer):  # type: ignore[misc]
    """Sends a snapshot on connection, and again whenever the snapshot changes."""

    channel_layer_alias = None
    topic: str
    """A format string over the URL route's keyword arguments."""
    _feed: _SnapshotFeed | None = None
    _tasks: tuple[asyncio.Task[None], ...] = ()

    def get_subject(self, user: AuthUser, **route_kwargs: Any) -> Hashable:
        """Return the object that the page shows to `user`.

        A snapshot may depend only on this subject and on the query string. Raises `Http404` or
        `PermissionDenied`, like the page's access function.
        """
        raise NotImplementedError

    def build_snapshot(self, subject: Any, cache: dict[str, Any], /) -> dict[str, Any]:
        """Return the current state of `subject`.

        `cache` is empty for a consumer's first snapshot, and persists between later snapshots.
        """
        raise NotImplementedError

    async def connect(self) -> None:
        self.route_kwargs = self.scope["url_route"]["kwargs"]
        subject = await run_database_read(self._get_authorised_subject)
        if subject is None:
            await self.close()
            return
        self.send_queue: asyncio.Queue[str | None] = asyncio.Queue()
        # Subscribe before the first read, so that no update is missed between the two.
        self._feed = _SnapshotFeed.add_consumer(self, subject)
        first_snapshot = json.dumps(await run_database_read(self.build_snapshot, subject, {}))
        await self.accept()
        await self.send(first_snapshot)
        self._send_task = asyncio.create_task(self._send_snapshots(first_snapshot))
        self._tasks = (self._send_task, asyncio.create_task(self._poll_permission(subject)))
        self._feed.refresh_event.set()

    async def __call__(self, *arguments: Any) -> None:
        try:
            await super().__call__(*arguments)
        finally:
            for task in self._tasks:
                task.cancel()
            if self._feed:
                self._feed.consumers.discard(self)

    async def _send_snapshots(self, last_snapshot: str) -> None:
        while self.send_queue.qsize() < MAX_QUEUED_SNAPSHOTS:
            snapshot = await self.send_queue.get()
            if snapshot is None:
                break
            if snapshot != last_snapshot:
                await self.send(snapshot)
                last_snapshot = snapshot
        await self.close(CLOSE_CODE_SERVER_ERROR)  # The client reconnects for a full snapshot.

    async def _poll_permission(self, subject: Hashable) -> None:
        close_code = CLOSE_CODE_FORBIDDEN
        try:
            await asyncio.sleep(REFRESH_SECONDS)
            while await run_database_read(self._get_authorised_subject) == subject:
                await asyncio.sleep(REFRESH_SECONDS)
        except Exception:
            log.exception("The permission check of %s failed.", type(self).__name__)
            close_code = CLOSE_CODE_SERVER_ERROR
        self._send_task.cancel()
        await self.close(close_code)

    def _get_authorised_subject(self) -> Hashable:
        """Return the subject, or `None` if the session's user may not view it."""
        # Reload the session, so that signing out closes the websocket.
        initial_session = self.scope["session"]
        request = HttpRequest()
        request.session = initial_session.__class__(initial_session.session_key)
        user = get_user(request)
        if user.is_authenticated:
            with suppress(Http404, PermissionDenied):
                return self.get_subject(user, **self.route_kwargs)
        return None


class _SnapshotFeed:
    """Builds the snapshots of one subject for all of its consumers in this process."""

    _feeds: weakref.WeakValueDictionary[Hashable, _SnapshotFeed] = weakref.WeakValueDictionary()
    _listener_task: asyncio.Task[None] | None = None

    def __init__(self, first_consumer: LiveConsumer, subject: Hashable) -> None:
        self.topic = first_consumer.topic.format(**first_consumer.route_kwargs)
        self.consumers = {first_consumer}
        self.refresh_event = asyncio.Event()
        self.task = asyncio.create_task(self._refresh_snapshots(first_consumer, subject))

    @classmethod
    def add_consumer(cls, consumer: LiveConsumer, subject: Hashable) -> _SnapshotFeed:
        """Add `consumer` to the feed of `subject`, starting that feed if necessary."""
        if not cls._listener_task or cls._listener_task.done():
            cls._listener_task = asyncio.create_task(cls._listen_for_updates())
        key = (
            type(consumer).__qualname__,
            type(consumer).__module__,
            subject,
            consumer.scope["query_string"],
        )
        feed = cls._feeds.get(key)
        if not feed or feed.task.done():
            feed = cls(consumer, subject)
            cls._feeds[key] = feed
        feed.consumers.add(consumer)
        return feed

    @classmethod
    async def _listen_for_updates(cls) -> None:
        while True:
            with suppress(RedisError, OSError):
                client = Redis.from_url(
                    settings.HUB.redis_url, health_check_interval=10, socket_connect_timeout=2
                )
                async with client, client.pubsub(ignore_subscribe_messages=True) as pubsub:
                    await pubsub.subscribe(UPDATES_CHANNEL)
                    while True:
                        # Without a timeout, a half-open connection would block forever.
                        if message := await pubsub.get_message(timeout=10):
                            cls._request_refresh(message["data"])
            await asyncio.sleep(1)

    @classmethod
    def _request_refresh(cls, topic: bytes) -> None:
        for feed in list(cls._feeds.values()):
            if feed.topic.encode() == topic:
                feed.refresh_event.set()

    async def _refresh_snapshots(self, first_consumer: LiveConsumer, subject: Hashable) -> None:
        """Queue each snapshot of `subject` for every consumer; on error, queue `None` and stop."""
        snapshot: str | None = ""
        cache: dict[str, Any] = {}
        while self.consumers and snapshot is not None:
            with suppress(TimeoutError):
                await asyncio.wait_for(self.refresh_event.wait(), REFRESH_SECONDS)
            self.refresh_event.clear()
            try:
                state = await run_database_read(first_consumer.build_snapshot, subject, cache)
                snapshot = json.dumps(state)
            except Exception:
                log.exception("Building a snapshot for topic %s failed.", self.topic)
                snapshot = None
            for consumer in self.consumers:
                consumer.send_queue.put_nowait(snapshot)
            await asyncio.sleep(MIN_REFRESH_INTERVAL_SECONDS)
