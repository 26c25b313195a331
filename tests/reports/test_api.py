"""API authentication, uploads, pagination and error responses."""

import gzip
import re
import subprocess
import sys

import pytest
from django.conf import settings

from apps.analysis.tables import get_tables
from apps.api.models import Token
from apps.sites.models import Site
from tests.browser.helpers import format_log_line

LOG = "".join(format_log_line(page_url, minute=minute) for minute, page_url in enumerate(["/", "/a", "/b"])).encode()
CONTENT_TYPE = "application/octet-stream"


def test_token_is_shown_once_and_works_until_it_is_revoked(admin_client, client, site):
    page_url = f"/sites/{site.pk}/reports/api/"
    secret = re.search(r"webmine_[\w-]{43}", admin_client.post(page_url, {"name": "cron"}).text)[0]
    token, headers = Token.objects.get(), {"Authorization": f"Bearer {secret}"}
    assert secret not in admin_client.get(page_url).text + str(vars(token))
    assert [row["name"] for row in client.get("/api/v1/sites", headers=headers).json()] == ["example"]
    assert "last used" in admin_client.get(page_url).text
    admin_client.post(f"{page_url}{token.pk}/revoke/")
    assert client.get("/api/v1/sites", headers=headers).status_code == 401


def test_nul_character_returns_a_json_error(api_client, site):
    response = api_client().get(f"/api/v1/sites/{site.pk}/tables/pages?source=%00")
    assert response.status_code == 400
    assert "NUL" in response.json()["detail"]


def test_login_session_and_token_are_not_interchangeable(admin_client, api_client, admin_user, site):
    api = api_client()
    assert admin_client.get("/api/v1/sites").status_code == 401
    assert api.get(f"/sites/{site.pk}/reports/").status_code == 302
    admin_user.is_active = False
    admin_user.save()
    assert api.get("/api/v1/sites").status_code == 401


def test_site_token_is_limited_to_its_site_in_every_operation(api_client, site):
    api, other_site = api_client(site=site, may_upload=True), Site.objects.create(name="other")
    assert [row["id"] for row in api.get("/api/v1/sites").json()] == [site.pk]
    paths = api.get("/api/v1/openapi.json").json()["paths"]
    assert {f"/api/v1/sites/{{site_id}}/tables/{name}" for name in get_tables()} < set(paths)
    for path in paths.keys() - {"/api/v1/sites"}:
        for method, operation in paths[path].items():
            assert operation["security"] == [{"Bearer": []}]
            assert api.generic(method, path.format(site_id=other_site.pk, import_id=1), LOG).status_code == 404, path


def list_uploaded_files():
    return {path for path in settings.UPLOAD_DIR.rglob("*") if path.is_file()}


def test_uploaded_log_is_imported_and_deleted(api_client, site, workers):
    files_of_other_tests = list_uploaded_files()
    imports_url = f"/api/v1/sites/{site.pk}/imports"
    assert api_client().post(imports_url, LOG, CONTENT_TYPE).status_code == 403
    api = api_client(may_upload=True)
    valid_response = api.post(
        f"{imports_url}?name=access.log.gz", gzip.compress(LOG), "application/x-www-form-urlencoded"
    )
    invalid_response = api.post(f"{imports_url}?name=poem.txt", b"Roses are red\n", CONTENT_TYPE)
    assert valid_response.status_code == invalid_response.status_code == 202
    workers.wait_until_idle()
    finished_import = api.get(f"{imports_url}/{valid_response.json()['id']}").json()
    assert (
        finished_import["state"],
        finished_import["counts"]["page_views"],
        finished_import["counts"]["sessions"],
    ) == ("done", 3, 1)
    failed_import = api.get(imports_url).json()[0]
    assert failed_import["state"] == "failed"
    assert "poem.txt" in failed_import["error"]
    assert api.get(f"/api/v1/sites/{site.pk}/tables/sessions").json()["rows"][0]["pages"] == "/ > /a > /b"
    assert list_uploaded_files() <= files_of_other_tests


def test_multipart_or_empty_body_is_rejected(api_client, site):
    api, imports_url = api_client(may_upload=True), f"/api/v1/sites/{site.pk}/imports"
    for response in (api.post(imports_url, {"file": "text"}), api.post(imports_url, b"", CONTENT_TYPE)):
        assert response.status_code == 400
        assert "curl" in response.json()["detail"]


@pytest.mark.parametrize(
    ("path_and_query", "status", "expected_message"),
    [
        ("pages?sinse=2026-01-01", 400, "no setting “sinse”"),
        ("pages?since=soon", 400, "must be a day"),
        ("pages?limit=100001", 400, "Limit must be from"),
        ("pages?reached=(post)", 400, "needs a page"),
        ("changes?before=soon", 400, "Invalid period"),
        ("goal-routes", 400, "Give either"),
        ("goal-routes?goal=Nothing", 400, "no goal “Nothing”"),
        ("nothing", 404, "no such URL"),
    ],
)
def test_invalid_request_returns_an_error_message(api_client, site, path_and_query, status, expected_message):
    response = api_client().get(f"/api/v1/sites/{site.pk}/tables/{path_and_query}")
    assert response.status_code == status
    assert expected_message in response.json()["detail"]


def test_table_is_paginated(api_client, shop):
    api, url = api_client(), f"/api/v1/sites/{shop.pk}/tables/sessions"
    all_rows = api.get(url, {"limit": 7}).json()["rows"]
    assert len(all_rows) == 7
    assert api.get(url, {"limit": 4, "offset": 3}).json()["rows"] == all_rows[3:]
    assert api.get(url, {"offset": 10**9}).json()["rows"] == []


def test_command_startup_imports_no_heavy_library():
    code = (
        "import sys, webmine.cli.main as main, webmine.infra.startup as startup;"
        "main.build_parser([]); startup.set_up_django();"
        "print(*{'ninja', 'pydantic', 'scipy', 'numba'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout == "\n"
