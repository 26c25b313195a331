"""Administrator setup, response headers, and the handling of invalid requests."""

import gzip
from collections import defaultdict

import pytest
from django.urls import reverse

from apps.accounts.setup import get_setup_path
from apps.sites.models import Site
from tests.access.url_permissions import fill_route, iterate_routes

ACCOUNT = {"username": "owner", "password1": "a long phrase", "password2": "a long phrase"}


def test_setup_link_creates_exactly_one_administrator(client, django_user_model):
    link = get_setup_path()
    assert client.post(link[:-2] + "/", ACCOUNT).status_code == 404
    assert "too common" in client.post(link, ACCOUNT | {"password1": "password", "password2": "password"}).text
    assert client.post(link, ACCOUNT).url == "/"
    client.post(link, ACCOUNT | {"username": "second"})
    assert [user.username for user in django_user_model.objects.all()] == ["owner"]
    assert get_setup_path() is None


def test_htmx_request_redirects_the_whole_page_to_login(client, db):
    assert client.get("/", headers={"HX-Request": "true"})["HX-Redirect"].startswith("/login/")


def test_content_security_policy_allows_only_same_origin_scripts(client, db):
    assert "script-src 'self';" in client.get("/login/")["Content-Security-Policy"]


@pytest.mark.parametrize("query", ["since=soon", "since=2026-02-01&until=2026-01-01", "device=fridge", "through=%00"])
def test_invalid_query_returns_an_error_page(admin_client, site, query):
    response = admin_client.get(f"/sites/{site.pk}/sessions/?{query}")
    assert response.status_code == 400
    assert "Reset this view" in response.text


@pytest.mark.parametrize(
    ("path", "form_data"),
    [
        ("settings/", "name=%20"),
        ("settings/", "name=" + "x" * 101),
        ("rules/save/", "groups=%00"),
        ("rules/save/", "idle_minutes=0"),
        ("rules/amend/", "setting=zone&line=x"),
        ("rules/amend/", "setting=groups&line=a%0Ab"),
        ("rules/amend/", "setting=excluded_addresses&line=nowhere"),
        ("imports/add/", "upload=nothing"),
        ("imports/watch/", "folder=relative"),
        ("imports/format/", "dates=year-first"),
        ("imports/format/", "log_format=nonsense"),
    ],
)
def test_invalid_form_is_rejected_without_changes(admin_client, site, path, form_data):
    before = list(Site.objects.values())
    response = admin_client.post(f"/sites/{site.pk}/{path}", form_data, "application/x-www-form-urlencoded")
    assert response.status_code == 400
    assert list(Site.objects.values()) == before
    assert not site.jobs.exists()


def test_no_page_of_an_empty_site_fails(admin_client, site):
    for _, route in iterate_routes():
        path = fill_route(route, defaultdict(lambda: 1, site_id=site.pk))
        assert admin_client.get(path).status_code < 500, path


@pytest.mark.parametrize("key", ["0", "x", "ff-2026", "9" * 40, "f" * 40 + "-20260101T000000000000", "-1", "-1-1"])
def test_unknown_session_is_not_found(admin_client, site, key):
    assert admin_client.get(f"/sites/{site.pk}/sessions/{key}/").status_code == 404


def test_plotly_is_compressed_and_cacheable(client):
    compressed_response = client.get(reverse("web:plotly"), headers={"Accept-Encoding": "gzip, br"})
    assert gzip.decompress(compressed_response.content) == client.get(reverse("web:plotly")).content
    assert b"plotly.js" in gzip.decompress(compressed_response.content)[:100]
    assert "immutable" in compressed_response["Cache-Control"]
