"""ASGI middleware for request handling that is outside the scope of Django's middleware."""

import json
from contextlib import suppress

from starlette.datastructures import Headers
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from federation.web.errors import build_error_body, build_expected_error_response
from federation.web.input_validation import validate_content_type, validate_value

MAX_BODY_BYTES = 1024 * 1024
# Parsing a larger message, such as an index, would block the event loop. Its types validate it.
MAX_VALIDATED_BODY_BYTES = 64 * 1024


def limit_body_size(application: ASGIApp) -> ASGIApp:
    """Reject an oversized request body before `application` spools it to disk."""
    error_body = build_error_body(f"A request may have {MAX_BODY_BYTES:,} bytes.")
    too_large_response = JSONResponse(error_body, 413)

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        if int(Headers(scope=scope).get("Content-Length", 0)) > MAX_BODY_BYTES:
            await too_large_response(scope, receive, send)
            return
        byte_count = 0

        async def receive_within_limit() -> Message:
            nonlocal byte_count
            message = await receive()
            byte_count += len(message.get("body", b""))
            if byte_count <= MAX_BODY_BYTES:
                return message
            await too_large_response(scope, receive, send)
            return {"type": "http.disconnect"}

        await application(scope, receive_within_limit, send)

    return handle_request


def validate_json_body(application: ASGIApp) -> ASGIApp:
    """Apply `validate_value` to the body of a POST request when `application` reads it."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        body = bytearray()

        async def receive_and_validate() -> Message:
            message = await receive()
            if len(body) <= MAX_VALIDATED_BODY_BYTES:
                body.extend(message.get("body", b""))
            if len(body) <= MAX_VALIDATED_BODY_BYTES and not message.get("more_body"):
                with suppress(ValueError, RecursionError):  # The endpoint reports malformed JSON.
                    validate_value(json.loads(body))
            return message

        await application(
            scope, receive_and_validate if scope.get("method") == "POST" else receive, send
        )

    return handle_request


def convert_expected_errors(application: ASGIApp) -> ASGIApp:
    """Send the `classify_error` response if `application` raises before it starts a response."""

    async def handle_request(scope: Scope, receive: Receive, send: Send) -> None:
        has_response_started = False

        async def send_and_record(message: Message) -> None:
            nonlocal has_response_started
            has_response_started = True
            await send(message)

        try:
            # Django parses this header before it calls any middleware.
            validate_content_type(",".join(Headers(scope=scope).getlist("Content-Type")))
            await application(scope, receive, send_and_record)
        except Exception as error:
            response = build_expected_error_response(scope["path"], error)
            if has_response_started or not response:
                raise
            headers = dict(response.items())
            await Response(response.content, response.status_code, headers)(scope, receive, send)

    return handle_request
