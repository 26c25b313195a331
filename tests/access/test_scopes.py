"""Exports and the API enforce the same scopes as the pages."""

import zipfile
from io import BytesIO

import pytest
from django.test import Client

from apps.accounts.memberships import change_role
from apps.analysis.profiles import require_profile_result
from apps.api.models import Token
from apps.ingestion.importing import import_paths
from apps.sites.models import Role, Site
from tests.access.test_members import create_link
from tests.sessions.synthetic_traffic import Hit, simulate_visitors, write_log

SESSION_TABLES = {"sessions", "assignments", "bot-urls", "health-urls", "login-attempts"}
RESTRICTED_TABLES = {*SESSION_TABLES, "programs"}


@pytest.fixture
def owner(member_client, site, tmp_path):
    import_paths(site, [write_log(tmp_path / "access.log", simulate_visitors(30))])
    require_profile_result(site)
    return member_client("owner", site)


def create_guest(owner, site, **fields):
    guest = Client()
    guest.get(create_link(owner, site, "links", **fields))
    return guest


def create_api_client(user, site=None):
    return Client(headers={"Authorization": f"Bearer {Token.create_with_secret(user=user, site=site, name='script')}"})


def list_restricted_tables(response):
    with zipfile.ZipFile(BytesIO(response.getvalue())) as archive:
        assert "pages.csv" in archive.namelist()
        return {name.removesuffix(".csv") for name in archive.namelist()} & RESTRICTED_TABLES


def test_downloads_enforce_the_scope_of_the_role(owner, member_client, site):
    url = f"/sites/{site.pk}/reports/"
    for client, expected in [
        (create_guest(owner, site), set()),
        (create_guest(owner, site, shares_sessions="on"), SESSION_TABLES),
        (member_client("viewer", site, Role.VIEWER), SESSION_TABLES),
        (owner, RESTRICTED_TABLES),
    ]:
        statuses = {name: client.get(f"{url}tables/{name}.csv").status_code for name in RESTRICTED_TABLES}
        assert statuses == {name: 200 if name in expected else 403 for name in RESTRICTED_TABLES}
        assert list_restricted_tables(client.get(f"{url}tables.zip")) == expected
        page = client.get(url).text
        assert {name for name in RESTRICTED_TABLES if f"/{name}.csv" in page} == expected


def test_viewer_token_cannot_read_bots_or_imports(owner, member_client, site):
    client, url = create_api_client(member_client("viewer", site, Role.VIEWER).user), f"/api/v1/sites/{site.pk}/"
    assert list_restricted_tables(client.get(f"{url}tables.zip")) == SESSION_TABLES
    for path in ("imports", "tables/programs"):
        assert "owners" in client.get(url + path).json()["detail"]
        assert create_api_client(owner.user).get(url + path).status_code == 200


def test_share_link_exposes_sessions_only_while_enabled(owner, site):
    guest, url = create_guest(owner, site), site.get_absolute_url()
    setting_url = f"{url}settings/people/links/{site.sharelinks.get().pk}/sessions/"
    for is_shared in (False, True, False):
        for path in ("sessions/0/", "profiles/sessions/0/", "profiles/assignments.csv"):
            assert guest.get(url + path).status_code == (200 if is_shared else 403)
        assert ("csv" in guest.get(f"{url}sessions/?csv=sessions")["Content-Type"]) == is_shared
        assert ("Example sessions" in guest.get(f"{url}profiles/none/").text) == is_shared
        assert "30 sessions" in guest.get(f"{url}sessions/").text
        owner.post(setting_url, {} if is_shared else {"shares_sessions": "on"})


def test_tokens_of_a_removed_member_stay_revoked_after_a_new_invitation(member_client, site):
    user, other_site = member_client("viewer", site, Role.VIEWER).user, Site.objects.create(name="other")
    other_site.memberships.create(user=user, role=Role.VIEWER)
    site_client, all_sites_client = create_api_client(user, site), create_api_client(user)
    change_role(site.memberships.get(), None)
    site.memberships.create(user=user, role=Role.VIEWER)
    assert site_client.get("/api/v1/sites").status_code == 401
    assert [row["name"] for row in all_sites_client.get("/api/v1/sites").json()] == ["other"]
    assert len(create_api_client(user).get("/api/v1/sites").json()) == 2


@pytest.mark.parametrize("path", ["findings/", "findings/top/", "reports/tables/findings.csv", "reports/report.html"])
def test_a_share_link_does_not_name_an_exposed_file(owner, site, tmp_path, path):
    hit = Hit("203.0.113.9", 600, "/db.sql", agent="curl/8.5.0", size=10**5)
    import_paths(site, [write_log(tmp_path / "probe.log", [hit])])
    clients = owner, create_guest(owner, site)
    assert [b"/db.sql" in client.get(f"/sites/{site.pk}/{path}").getvalue() for client in clients] == [True, False]
