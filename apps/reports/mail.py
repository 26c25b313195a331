"""Building the weekly summary e-mail and sending it by SMTP."""

import email.policy
import smtplib
import socket
import ssl
from collections.abc import Mapping
from contextlib import suppress
from datetime import date

from django.core.mail import EmailMessage, EmailMultiAlternatives
from django.core.mail.backends.smtp import EmailBackend
from django.template.loader import render_to_string

from apps.reports.document import Report
from apps.reports.encryption import decrypt_password
from apps.reports.models import MailServer
from apps.sites.models import Site
from apps.ui.templatetags.formatting import format_day, format_percent, format_quantity
from webmine.core.base.errors import UserError
from webmine.core.segments.segment import Segment

TIMEOUT_SECONDS = 30
MAX_LIST_ITEMS = 3
MAX_REPLY_CHARACTERS = 200

Refusals = Mapping[str, tuple[int, bytes]]  # the server's reply by recipient


def send_summary_email(site: Site, since: date, until: date, recipients: list[str]) -> str:
    """Return a message on the recipients that the server refused, or "". Raise `UserError` if nobody got it."""
    server = MailServer.objects.first()
    if server is None:
        raise UserError("No mail server is set.")
    message = _build_message(site, since, until)
    message.from_email, message.to = server.sender, recipients
    if not (refusals := _send_message(message, server)):
        return ""
    accepted_count = len(recipients) - len(refusals)
    return f"The summary went to {accepted_count} of {len(recipients)} recipients. {_describe_refusals(refusals)}"


def _build_message(site: Site, since: date, until: date) -> EmailMessage:
    report = Report(site, Segment(since=since, until=until))
    session_count = report.summary.totals.sessions
    context = {"site": site, "report": report, "lists": _build_lists(report) if session_count else []}
    period = f"{format_day(since)} to {format_day(until)}"
    message = EmailMultiAlternatives(
        subject=f"{site.name}, {period}: {format_quantity(session_count, 'session')}",
        body=render_to_string("reports/summary.txt", context),
        headers={"Auto-Submitted": "auto-generated"},
    )
    message.attach_alternative(render_to_string("reports/summary.html", context), "text/html")
    if session_count:
        message.attach(report.build_file_name("html"), report.render_html(), "text/html")
    return message


def _build_lists(report: Report) -> list[tuple[str, list[str]]]:
    """Return the title and items of each non-empty list in the e-mail."""
    paths = report.paths.frame.head(MAX_LIST_ITEMS).select("path", "sessions").rows()
    lists = {
        report.paths.title: [f"{path}: {format_quantity(count, 'session')}" for path, count in paths],
        "Top findings": [finding["sentence"] for finding in report.findings[:MAX_LIST_ITEMS]],
        "Goals": [
            f"{goal['name']}: {format_quantity(goal['reached'], 'session')} ({format_percent(goal['rate'])})"
            for goal in report.goals
        ],
    }
    return [(title, items) for title, items in lists.items() if items]


def _send_message(message: EmailMessage, server: MailServer) -> Refusals:
    password = decrypt_password(server.encrypted_password)
    if password is None:
        raise UserError(
            "The mail server’s password was encrypted with the secret key of another WEBMINE_HOME. "
            "The administrator must type it again."
        )
    backend = EmailBackend(
        alias="summary",  # not from settings.MAILERS, as the server is configured in the dashboard
        host=server.host,
        port=server.port,
        username=server.username,
        password=password,
        use_tls=server.security == MailServer.Security.STARTTLS,
        use_ssl=server.security == MailServer.Security.TLS,
        timeout=TIMEOUT_SECONDS,
    )
    try:
        backend.open()
        assert backend.connection
        # Not `backend.send_messages`, which discards the refused recipients.
        sender, *recipients = map(backend.prep_address, [message.from_email, *message.to])
        return backend.connection.sendmail(sender, recipients, message.message(policy=email.policy.SMTP).as_bytes())
    except (OSError, ValueError) as error:  # smtplib's and ssl's errors are OSErrors
        raise UserError(f"Could not send through {server}. {_describe_error(error)}") from None
    finally:
        with suppress(OSError):  # a failed QUIT does not undo the delivery
            backend.close()


def _describe_error(error: Exception) -> str:
    match error:
        case smtplib.SMTPAuthenticationError():
            return "The server did not accept the user name and password."
        case smtplib.SMTPRecipientsRefused():
            return _describe_refusals(error.recipients)
        case smtplib.SMTPResponseException(smtp_code=530):
            return f"The server requires encryption or a password: {_format_reply(530, error.smtp_error)}."
        case smtplib.SMTPSenderRefused():
            return f"The server refused the from address: {_format_reply(error.smtp_code, error.smtp_error)}."
        case smtplib.SMTPResponseException():
            return f"The server refused the message: {_format_reply(error.smtp_code, error.smtp_error)}."
        case smtplib.SMTPNotSupportedError() if "STARTTLS" in str(error):
            return "The server does not offer STARTTLS on this port. Check the port and the security setting."
        case smtplib.SMTPServerDisconnected() | TimeoutError() | ConnectionResetError():
            return "The server did not answer, or closed the connection. Check the port and the security setting."
        case smtplib.SMTPException():
            return "The server offers no supported way to log in. Check the security setting, or clear the user name."
        case ssl.SSLCertVerificationError():
            return f"The server’s certificate is not trusted: {error.verify_message.rstrip('.')}."
        case ssl.SSLError():
            return "The TLS handshake failed. Port 587 usually needs STARTTLS, and port 465 TLS."
        case socket.gaierror():
            return "The host name was not found. Check its spelling."
        case OSError():
            return f"{error.strerror or 'The connection failed'}. Check the host and the port."
    return "The host, the user name, the password or an address has characters that SMTP cannot carry."


def _describe_refusals(refusals: Refusals) -> str:
    replies = (f"{address} ({_format_reply(*reply)})" for address, reply in refusals.items())
    return f"The server refused {', '.join(replies)}."


def _format_reply(code: int, text: bytes | str) -> str:
    words = (text.decode(errors="replace") if isinstance(text, bytes) else text).split()
    return f"{code} {' '.join(words)[:MAX_REPLY_CHARACTERS].rstrip('.')}"
