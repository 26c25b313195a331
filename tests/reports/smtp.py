"""An SMTP server on the loopback interface that records the messages it receives."""

import email
import email.policy
import socket
from contextlib import contextmanager
from types import SimpleNamespace

from aiosmtpd.controller import Controller
from aiosmtpd.handlers import Sink


class Inbox(Sink):
    def __init__(self):
        self.letters = []

    async def handle_RCPT(self, server, session, envelope, address, options):
        if address.startswith("unknown@"):
            return "550 No such user"
        envelope.rcpt_tos.append(address)
        return "250 OK"

    async def handle_DATA(self, server, session, envelope):
        message = email.message_from_bytes(envelope.content, policy=email.policy.default)
        self.letters.append(SimpleNamespace(to=envelope.rcpt_tos, message=message))
        return "250 OK"


@contextmanager
def run_mail_server(**options):
    with socket.create_server(("127.0.0.1", 0)) as probe_socket:
        port = probe_socket.getsockname()[1]
    inbox = Inbox()
    controller = Controller(inbox, "127.0.0.1", port, server_hostname="localhost", ready_timeout=30, **options)
    controller.start()
    try:
        yield SimpleNamespace(port=port, letters=inbox.letters)
    finally:
        controller.stop()
