"""No secret of a log is in the database, a backup, an export or a page, after an import or an upgrade."""

import random
import string
import uuid
import zipfile
from io import BytesIO

import polars as pl
import pytest

from apps.analysis.analyses import PROFILES
from apps.analysis.results import save_run
from apps.analysis.sessions import load_sessions
from apps.analysis.tasks import refresh_stale_results
from apps.ingestion.importing import import_paths
from apps.ingestion.tasks import apply_retention, set_retention_period
from apps.jobs.dispatch import run_inline
from apps.jobs.execution import execute_job
from apps.maintenance.backups import create_backup
from apps.maintenance.tasks import upgrade_site
from apps.trails.analyses import TRAILS
from tests.maintenance.database_dump import dump_database
from tests.sessions.synthetic_traffic import (
    CHROME,
    SITE,
    Hit,
    make_address,
    simulate_visit,
    simulate_visitors,
    write_log,
)
from webmine.core.logs import line_redaction, redaction
from webmine.core.segments.segment import Segment

URL_TEMPLATES = """
    /accounts/reset/MTIz/cb7x2k-{hex}/ /reset-password/{hex}{hex} /auth/magic/eyJ{token}.{token} /verify-email/{token}
    /s/{token} /download/{uuid} /unsubscribe/{name}@corp.example/done /users/{name}%40corp.example/profile
    /(S({lower}))/orders.aspx /cart;jsessionid={token} /callback?code=4/{token} /verify?code={digits} /a?user={name}
    /wp-login.php?action=rp&key={token} /a?name=Dora+{name} /a?fname={name} /a?uid=uid{digits} /a?ticket=ST-1-{token}
    /a?oobCode={token} /a?SAMLResponse={token} /a?oauth_verifier={token} /a?accessKey={token} /a?authCode={token}
    /a?confirm={uuid} /a?mobile={digits} /a?lat=51.{digits} /a?to={name}@corp.example /a?{name}@corp.example
    /a?PHPSESSID={lower} /a?osCsid={lower} /a?utm_campaign={name}@corp.example /a?u=1&amp;password={name} /a?x={token}
""".split()  # noqa: SIM905
UNREADABLE_TEMPLATES = [
    "Jan 15 11:00:00 web sshd[1]: Accepted publickey by {name}\n",
    '  Parameters: {{"user"=>{{"login"=>"{name}", "password"=>"{name}"}}}}\n',
    "DEBUG form {{'username': '{name}', 'password': '{name}'}}\n",
]


class SecretGenerator:
    """A mapping for `str.format_map` that returns a new secret of the named shape, and records it in `values`."""

    def __init__(self, seed):
        self.random, self.values = random.Random(seed), []

    def __getitem__(self, shape):
        alphabet, length = {
            "hex": ("0123456789abcdef", 32),
            "token": (string.ascii_letters + string.digits, self.random.randint(22, 43)),
            "lower": (string.ascii_lowercase + "012345", 24),
            "digits": (string.digits, 12),
        }.get(shape, (string.ascii_lowercase, 9))
        value = "".join(self.random.choices(alphabet, k=length))
        self.values.append(str(uuid.UUID(int=self.random.getrandbits(128))) if shape == "uuid" else value)
        return self.values[-1]


def write_secrets_log(path, seed):
    """Return the secrets that the log at `path` holds."""
    secrets, hits = SecretGenerator(seed), simulate_visitors(60)
    for number, template in enumerate(URL_TEMPLATES):
        hits += simulate_visit(make_address(1000 + number), 60 * number, [template.format_map(secrets), "/about"])
        hits.append(Hit(make_address(1000 + number), 60 * number + 40, template.format_map(secrets), SITE, status=404))
    common_url = "/invite/{token}".format_map(secrets)  # frequent enough for a trail and a profile
    for number in range(40):
        hits += simulate_visit(make_address(2000 + number), 900 * number, [common_url, "/welcome"])
    hits.append(Hit(make_address(3000), 5, "/", agent=f"{CHROME} (mailto:{secrets['name']}@corp.example)"))
    write_log(path, [*hits, *(template.format_map(secrets) for template in UNREADABLE_TEMPLATES)])
    return secrets.values


def run_jobs(site):
    refresh_stale_results()
    while job := site.jobs.filter(state="queued").first():
        execute_job(job.pk)
    assert not site.jobs.filter(state="failed")


def dump_zip(file):
    with zipfile.ZipFile(file) as archive:
        return repr([archive.read(name) for name in archive.namelist()])


def find_secrets(secrets, text):
    text = text.lower()
    return [secret for secret in secrets if secret.lower() in text]


@pytest.mark.parametrize("seed", [1, 2])
def test_no_secret_is_stored_exported_or_shown(transactional_db, site, admin_client, tmp_path, seed):
    secrets = write_secrets_log(tmp_path / "access.log", seed)
    log_import = import_paths(site, [tmp_path / "access.log"])
    run_jobs(site)
    create_backup(tmp_path / "backup.zip", replace=False)
    base_url = site.get_absolute_url()
    export = BytesIO(admin_client.get(f"{base_url}reports/tables.zip").getvalue())
    urls = [base_url + tab for tab in ("", "sessions/", "rules/programs/", "reports/report.html")]
    responses = [admin_client.get(url) for url in [*urls, log_import.get_absolute_url()]]
    assert {response.status_code for response in responses} == {200}
    texts = [
        dump_database(),
        dump_zip(tmp_path / "backup.zip"),
        dump_zip(export),
        *(response.text for response in responses),
    ]
    assert find_secrets(secrets, "".join(texts)) == []
    assert "/invite/…" in load_sessions(site).page_names


@pytest.fixture
def legacy_secrets(transactional_db, site, tmp_path, monkeypatch):
    """Import a log into `site` with the redaction of release 0.1.0, and return its secrets."""

    def hide_parameters(urls, key):
        return urls.to_frame().select(redaction._hide_secret_parameters(pl.first())).to_series()

    secrets = write_secrets_log(tmp_path / "access.log", seed=3)
    with monkeypatch.context() as patch:
        patch.setattr(redaction, "redact_urls", hide_parameters)
        patch.setattr(redaction, "redact_referrers", hide_parameters)
        patch.setattr(redaction, "redact_agents", lambda agents: agents)
        patch.setattr(line_redaction, "redact_line", lambda line, is_heading: line)
        import_paths(site, [tmp_path / "access.log"])
    save_run(TRAILS, site, Segment(), TRAILS.parameter_type(), "Saved")
    run_jobs(site)
    assert site.results.filter(analysis=PROFILES.name).update(is_pinned=True)
    site.classifier_version = 1
    site.save(update_fields=["classifier_version"])
    assert find_secrets(secrets, repr(list(site.profiles.values_list("signature"))))
    return secrets


def test_the_upgrade_redacts_stored_data(site, legacy_secrets):
    upgrade_site(site.name)
    site.refresh_from_db()
    assert find_secrets(legacy_secrets, dump_database()) == []
    assert "/invite/…" in load_sessions(site).page_names
    assert site.results.get(name="Saved").blocks


def test_a_log_imported_again_before_the_upgrade_has_only_duplicates(site, legacy_secrets, tmp_path):
    assert set(import_paths(site, [tmp_path / "access.log"]).reasons) == {"DUPLICATE", "NO_REQUEST"}
    upgrade_site(site.name)
    assert find_secrets(legacy_secrets, dump_database()) == []


def test_no_secret_outlives_retention(site, legacy_secrets):
    set_retention_period(site, "1")
    run_inline(apply_retention, site)
    upgrade_site(site.name)
    assert site.profiles.exists()
    assert find_secrets(legacy_secrets, dump_database()) == []
