"""Runs one request at a time. The queue is bounded, and a client's new request supersedes its pending one."""

import asyncio
import warnings
from collections.abc import Awaitable, Callable

from fastapi import HTTPException

from scenewright.errors import ScenewrightWarning

MAX_PENDING_REQUESTS = 12


class RequestQueue:
    def __init__(self) -> None:
        self._lock = asyncio.Lock()
        self._pending: dict[object, object] = {}  # client key -> ID of its newest request

    async def run[T](
        self,
        client: str | None,
        function: Callable[[], T],
        wait_for_disconnect: Callable[[], Awaitable[object]] = asyncio.Future,
    ) -> tuple[T, list[str]]:
        """Call `function` in a worker thread. Return its result and the messages of its warnings.

        The request is dropped if `wait_for_disconnect` returns while it is pending.
        """
        request_id = object()
        key = client or request_id
        if key not in self._pending and len(self._pending) >= MAX_PENDING_REQUESTS:
            raise HTTPException(503, f"the studio is busy: {len(self._pending)} requests pending", {"Retry-After": "1"})
        self._pending[key] = request_id
        disconnect = asyncio.ensure_future(wait_for_disconnect())
        disconnect.add_done_callback(lambda _: self._remove_request(key, request_id))
        try:
            async with self._lock:
                if not self._remove_request(key, request_id):
                    raise HTTPException(409, "superseded by a newer request from the same client")
                return await asyncio.to_thread(_capture_warnings, function)
        finally:
            disconnect.cancel()

    def _remove_request(self, key: object, request_id: object) -> bool:
        """Return whether the request was still pending."""
        if is_pending := self._pending.get(key) is request_id:
            del self._pending[key]
        return is_pending


def _capture_warnings[T](function: Callable[[], T]) -> tuple[T, list[str]]:
    with warnings.catch_warnings(record=True, action="always", category=ScenewrightWarning) as records:
        result = function()
    return result, list(dict.fromkeys(str(item.message) for item in records if item.category is ScenewrightWarning))
