"""Scheduling and delivery of the weekly summary, and the settings of the mail server."""

import json
import socket
import ssl
import subprocess
import zipfile
from datetime import UTC, date, datetime

import pytest
from aiosmtpd.smtp import AuthResult
from django.test import override_settings

from apps.analysis.sessions import load_sessions
from apps.ingestion.importing import import_paths
from apps.jobs.dispatch import run_inline
from apps.jobs.execution import attempt_job
from apps.maintenance.backups import restore_backup
from apps.reports.encryption import decrypt_password, encrypt_password
from apps.reports.models import MailServer, ReportNote, Subscription
from apps.reports.tasks import enqueue_due_summaries, send_summary, set_recipients
from apps.sites.models import Membership, Role
from tests.maintenance.make_fixture import FIXTURE_DIRECTORY
from tests.reports.smtp import run_mail_server
from tests.sessions.synthetic_traffic import DAY, simulate_visit, write_log
from webmine.core.base.errors import UserError
from webmine.core.segments.segment import Segment

RECIPIENTS = ["owner@example.com", "client@example.org"]
SERVER = {"host": "127.0.0.1", "security": "none", "sender": "webmine@example.com"}

pytestmark = pytest.mark.filterwarnings("ignore:Session.login_data", "ignore:Requiring AUTH")


def create_subscription(site):
    Subscription.objects.create(site=site, recipients=RECIPIENTS, week=date(2026, 2, 9))


def run_due_summaries(site, month, day, hour=6):
    """Enqueue the summaries that are due at the given time in 2026, and run their jobs."""
    enqueue_due_summaries(datetime(2026, month, day, hour, tzinfo=UTC))
    for job in site.jobs.filter(task=send_summary.name, state="queued"):
        attempt_job(job, send_summary)


def get_plain_body(email):
    return email.message.get_body(["plain"]).get_content()


def test_each_week_is_sent_once_with_its_own_numbers(shop):
    create_subscription(shop)
    with run_mail_server() as server:
        run_due_summaries(shop, 2, 23, hour=1)
        assert not shop.jobs.filter(task=send_summary.name).exists()  # no server is set
        MailServer.objects.create(port=server.port, **SERVER)
        run_due_summaries(shop, 2, 22)
        assert not server.letters  # the week is not over
        run_due_summaries(shop, 2, 23)
        run_due_summaries(shop, 2, 24)
        run_inline(send_summary, shop, week="2026-02-16")
    (email,) = server.letters
    week = {"since": date(2026, 2, 16), "until": date(2026, 2, 22)}
    session_count = len(load_sessions(shop, Segment(**week)))
    conversion_count = len(load_sessions(shop, Segment(**week, reached=shop.goals.get().steps)))
    assert email.to == RECIPIENTS
    assert email.message["Subject"] == f"example, 16 Feb 2026 to 22 Feb 2026: {session_count:,} sessions"
    assert f"Purchase: {conversion_count} sessions" in get_plain_body(email)
    assert "not complete" not in get_plain_body(email)
    (report,) = email.message.iter_attachments()
    assert report.get_filename() == "example_2026-02-16_2026-02-22.html"
    assert f"{conversion_count} of {session_count:,} sessions" in report.get_content()


def test_summary_waits_for_logs_until_wednesday_and_reports_missing_days(shop):
    create_subscription(shop)
    with run_mail_server() as server:
        MailServer.objects.create(port=server.port, **SERVER)
        run_due_summaries(shop, 3, 3)
        assert not server.letters
        run_due_summaries(shop, 3, 4)
        run_due_summaries(shop, 3, 11)
    partial_summary, empty_summary = map(get_plain_body, server.letters)
    assert "The logs end on 28 Feb 2026" in partial_summary
    assert "no sessions" in empty_summary


def test_failed_delivery_is_retried_after_an_hour(site):
    create_subscription(site)
    with socket.socket() as closed_socket:
        closed_socket.bind(("127.0.0.1", 0))
        MailServer.objects.create(port=closed_socket.getsockname()[1], **SERVER)
        with pytest.raises(UserError, match="Could not send"):
            run_due_summaries(site, 2, 25, hour=6)
    with run_mail_server() as server:
        MailServer.objects.update(port=server.port)
        run_due_summaries(site, 2, 25, hour=6)
        assert not server.letters
        run_due_summaries(site, 2, 25, hour=8)
    assert len(server.letters) == 1


@pytest.mark.parametrize(("security", "option"), [("starttls", "tls_context"), ("tls", "ssl_context")])
def test_password_is_sent_only_with_a_trusted_certificate(site, tmp_path, monkeypatch, security, option):
    def authenticate(server, session, envelope, mechanism, credentials_data):
        return AuthResult(success=credentials_data.password == b"right", handled=False)

    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    command = "openssl req -x509 -nodes -newkey rsa:2048 -subj /CN=mail -addext subjectAltName=IP:127.0.0.1"
    subprocess.run([*command.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(certificate, key)
    create_subscription(site)
    with run_mail_server(
        authenticator=authenticate, auth_required=True, auth_require_tls=False, **{option: context}
    ) as server:
        credentials = {"username": "me", "encrypted_password": encrypt_password("wrong")}
        MailServer.objects.create(**SERVER | {"security": security}, port=server.port, **credentials)
        with pytest.raises(UserError, match="certificate"):
            run_inline(send_summary, site)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        with pytest.raises(UserError, match="did not accept"):
            run_inline(send_summary, site)
        MailServer.objects.update(encrypted_password=encrypt_password("right"))
        run_inline(send_summary, site)
        assert len(server.letters) == 1

        refusal = r"The server refused unknown@example.com \(550 No such user\)\.$"
        Subscription.objects.update(recipients=["unknown@example.com"])
        with pytest.raises(UserError, match=f"^Could not send.*{refusal}"):
            run_inline(send_summary, site, week="2026-02-16")
        Subscription.objects.update(recipients=["unknown@example.com", RECIPIENTS[0]])
        with pytest.raises(UserError, match=f"1 of 2 recipients. {refusal}"):
            run_inline(send_summary, site, week="2026-02-16")
        run_inline(send_summary, site, week="2026-02-16")  # the week is not sent twice
    assert [email.to for email in server.letters[1:]] == [RECIPIENTS[:1]]


@pytest.mark.parametrize(
    ("fields", "expected"),
    [({"security": "starttls"}, "does not offer STARTTLS"), ({"security": "tls"}, "TLS handshake failed")],
)
def test_wrong_security_setting_is_explained(site, fields, expected):
    create_subscription(site)
    with run_mail_server() as server:
        MailServer.objects.create(port=server.port, **SERVER | fields)
        with pytest.raises(UserError, match=expected):
            run_inline(send_summary, site)


def test_summary_has_the_note_and_names_days_with_no_logs(site, tmp_path):
    hits = [hit for day in (1, 2, 5, 6, 7) for hit in simulate_visit("10.0.0.1", day * DAY, ["/"])]
    import_paths(site, [write_log(tmp_path / "a.log", hits)])
    create_subscription(site)
    ReportNote.objects.create(site=site, text="We moved servers.")
    with run_mail_server() as server:
        MailServer.objects.create(port=server.port, **SERVER)
        run_inline(send_summary, site, week="2026-03-02")
    for subtype in ("plain", "html"):
        body = server.letters[0].message.get_body([subtype]).get_content()
        assert all(text in body for text in ("We moved servers.", "There were 5 sessions", "No request on 2 days"))


def test_stored_password_is_never_shown_or_reused_for_another_server(admin_client, site):
    page_url = f"/sites/{site.pk}/reports/mail/"
    form = SERVER | {"host": "smtp.example.com", "port": 587, "security": "starttls", "username": "me"}
    admin_client.post(page_url, form | {"password": "hunter22"})
    assert "hunter22" not in admin_client.get(page_url).text
    assert admin_client.post(page_url, form | {"sender": "new@example.com"}).status_code == 302
    assert "Type the password" in admin_client.post(page_url, form | {"host": "other.example.com"}).text
    assert "needs STARTTLS" in admin_client.post(page_url, form | {"security": "none", "password": "x"}).text
    host, ciphertext = MailServer.objects.values_list("host", "encrypted_password").get()
    assert (host, decrypt_password(ciphertext)) == ("smtp.example.com", "hunter22")
    assert "hunter22" not in repr(list(MailServer.objects.values()))


def test_password_encrypted_with_another_key_must_be_reentered(admin_client, site):
    create_subscription(site)
    fields = SERVER | {"port": 587, "security": "starttls", "username": "me"}
    with override_settings(SECRET_KEY="another home's key"):
        MailServer.objects.create(**fields, encrypted_password=encrypt_password("hunter22"))
    with pytest.raises(UserError, match="type it again"):
        run_inline(send_summary, site)
    assert "Type the password" in admin_client.post(f"/sites/{site.pk}/reports/mail/", fields).text


def test_migration_encrypts_a_stored_password(transactional_db, tmp_path):
    with (
        zipfile.ZipFile(FIXTURE_DIRECTORY / "0.1.0.zip") as source,
        zipfile.ZipFile(tmp_path / "old.zip", "w") as target,
    ):
        row = SERVER | {"id": 1, "port": 587, "username": "me", "password": "hunter22"}
        columns = json.loads(source.read("manifest.json"))["columns"]["reports_mailserver"]
        values = [
            row[name].encode() if isinstance(row[name], str) else row[name].to_bytes(8 if name == "id" else 4)
            for name in columns
        ]
        copy_row = len(values).to_bytes(2) + b"".join(len(value).to_bytes(4) + value for value in values)
        for name in source.namelist():
            data = source.read(name)
            target.writestr(name, data[:-2] + copy_row + data[-2:] if name == "reports_mailserver" else data)
    restore_backup(tmp_path / "old.zip", replace=True)
    assert decrypt_password(MailServer.objects.get().encrypted_password) == "hunter22"


def test_only_the_administrator_sets_the_mail_server(client, django_user_model, site):
    owner = django_user_model.objects.create_user("other")
    Membership.objects.create(user=owner, site=site, role=Role.OWNER)
    client.force_login(owner)
    assert client.post(f"/sites/{site.pk}/reports/mail/", SERVER | {"port": 25}).status_code == 403


def test_recipients_are_validated(site):
    assert set_recipients(site, "a@example.com, b@example.com\r\na@example.com") == ["a@example.com", "b@example.com"]
    with pytest.raises(UserError, match="“Bcc:” is not"):
        set_recipients(site, "a@example.com\nBcc: c@example.com")
    set_recipients(site, "")
    assert not Subscription.objects.exists()
