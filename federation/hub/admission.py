"""Admission control for Django's requests, which would otherwise each start a thread at once.

Threads share the GIL, so 40 concurrent requests make a transaction 40 times slower while it holds
its locks. Requests therefore start in arrival order, a few at a time. A slow request stops counting
after `RUN_SLOT_SECONDS`, so it cannot block the others.

A write that waits for a database lock also occupies a pooled connection. Surplus writes wait here
instead, so that they cannot exhaust the pool and block reads and workers.
"""

import asyncio
from contextlib import ExitStack

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from federation.common import timeouts

RUN_SLOT_COUNT = 3
RUN_SLOT_SECONDS = 0.5
WRITE_SLOT_COUNT = 6
SAFE_METHODS = ("GET", "HEAD", "OPTIONS")


class AdmissionMiddleware:
    """Reserves a request's slots from the end of its body to the start of its response.

    A slow client therefore occupies no slot. Raises `TimeoutError` after the lock timeout.
    """

    def __init__(self, application: ASGIApp) -> None:
        self._application = application
        self._run_slots = asyncio.Semaphore(RUN_SLOT_COUNT)
        self._write_slots = asyncio.Semaphore(WRITE_SLOT_COUNT)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        slots = ExitStack()

        async def receive_and_admit() -> Message:
            message = await receive()
            if message["type"] == "http.request" and not message.get("more_body"):
                async with asyncio.timeout(timeouts.LOCK_TIMEOUT_SECONDS):
                    await self._acquire_slots(slots, is_write=scope["method"] not in SAFE_METHODS)
            return message

        async def release_and_send(message: Message) -> None:
            slots.close()
            await send(message)

        with slots:
            await self._application(scope, receive_and_admit, release_and_send)

    async def _acquire_slots(self, slots: ExitStack, *, is_write: bool) -> None:
        await self._run_slots.acquire()
        run_slot = slots.enter_context(ExitStack())  # Unlike `release`, `close` is idempotent.
        run_slot.callback(self._run_slots.release)
        timer = asyncio.get_running_loop().call_later(RUN_SLOT_SECONDS, run_slot.close)
        run_slot.callback(timer.cancel)
        if is_write:
            if self._write_slots.locked():
                run_slot.close()
            await self._write_slots.acquire()
            slots.callback(self._write_slots.release)
