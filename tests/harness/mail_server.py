"""An SMTP server on loopback that stores the messages it receives."""

from contextlib import contextmanager
from email import message_from_bytes, policy

from aiosmtpd.controller import Controller

from federation.common.ports import find_free_port


class MessageList(list):
    async def handle_DATA(self, server, session, envelope):  # noqa: N802
        self.append(message_from_bytes(envelope.content, policy=policy.default))
        return "250 OK"


def build_mailers_setting(port):
    return {"default": {"OPTIONS": {"host": "127.0.0.1", "port": port}}}


@contextmanager
def run_mail_server():
    """Yield the server's port and the list to which it appends each message."""
    messages = MessageList()
    server = Controller(messages, hostname="127.0.0.1", port=find_free_port())
    server.start()
    try:
        yield server.port, messages
    finally:
        server.stop()
