"""Requests every URL with every method as every actor, and compares the responses with `URL_PERMISSIONS`."""

import re
from contextlib import contextmanager
from html import unescape
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest
from django.apps import apps
from django.db import transaction
from django.test import Client
from django.urls import resolve

from apps.api.models import Token
from apps.sites.models import Role, ShareLink, Site
from tests.access.populated_site import get_recent_shop_lines, populate_site
from tests.access.url_permissions import EVERYONE, MEMBERS, READERS, URL_PERMISSIONS, iterate_routes

PRIVATE_SITE_NAME = "unannounced-shop"
# Models that a GET may write: jobs, cached results, `Token.last_used` and login sessions.
VOLATILE_MODELS = {"jobs.Job", "analysis.Result", "api.Token", "sessions.Session"}


def test_every_url_has_a_permission_entry():
    assert {name for name, _ in iterate_routes()} == set(URL_PERMISSIONS)


@pytest.fixture
def scenario(db, admin_client, member_client, tmp_path, django_user_model):
    site, other_site = Site.objects.create(name=PRIVATE_SITE_NAME), Site.objects.create(name="other")
    clients = {
        "administrator": admin_client,
        "owner": member_client("owner", site),
        "viewer": member_client("viewer", site, Role.VIEWER),
        "other owner": member_client("other", other_site),
        "guest": Client(),
        "anonymous": Client(),
    }
    (tmp_path / "access.log").write_text("".join(get_recent_shop_lines(3)))
    colleague = django_user_model.objects.create_user("colleague")
    urls = populate_site(site, [tmp_path / "access.log"], clients["owner"].user, colleague)
    clients["guest"].get(urls["accounts:shared"])
    clients["anonymous"].get(
        f"/shared/{ShareLink.create_with_secret(site=other_site, creator=colleague, name='elsewhere')}/"
    )
    for name in ("owner", "viewer", "other owner"):
        secret = Token.create_with_secret(user=clients[name].user, name="script", may_upload=True)
        clients[f"{name}'s token"] = Client(headers={"Authorization": f"Bearer {secret}"})
    assert set(clients) == EVERYONE
    site.jobs.update(state="running")  # so that the job progress URL renders
    return SimpleNamespace(site=site, other_site=other_site, clients=clients, urls=urls)


def snapshot_database():
    models = (model for model in apps.get_models() if model._meta.managed and model._meta.label not in VOLATILE_MODELS)
    return {model._meta.label: list(model.objects.order_by("pk").values()) for model in models}


@contextmanager
def roll_back_changes():
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def is_denied(response):
    if response.status_code == 302:
        return response.url.startswith("/login/?next=")
    return response.status_code in (401, 403, 404, 405) or "HX-Refresh" in response


def test_every_url_enforces_its_permissions(scenario):
    """A single test, because `scenario` takes seconds to build."""
    snapshot = snapshot_database()
    problems = [*find_unauthorized_access(scenario), *find_cross_site_access(scenario), *find_read_failures(scenario)]
    assert not problems, "\n".join(problems)
    assert snapshot_database() == snapshot
    assert list(find_denied_writes(scenario)) == []


def find_unauthorized_access(scenario):
    job_count = scenario.site.jobs.count()
    for name, url in scenario.urls.items():
        permission = URL_PERMISSIONS[name]
        for method, allowed_actors in {
            "GET": permission.read,
            **dict.fromkeys(["POST", "PUT", "DELETE"], permission.write),
        }.items():
            for actor in sorted(EVERYONE - allowed_actors):
                response = scenario.clients[actor].generic(method, url)
                if not is_denied(response) or (actor not in READERS and PRIVATE_SITE_NAME in response.text):
                    yield f"{actor} got {response.status_code} for {method} {url}"
    assert scenario.site.jobs.count() == job_count


def find_cross_site_access(scenario):
    """The other owner requests an object of `scenario.site` under the id of their own site."""
    site_prefix, other_prefix = (f"/sites/{site.pk}/" for site in (scenario.site, scenario.other_site))
    for name, route in iterate_routes():
        if ("<int:site_id>" in route and re.search(r"<int:(pk|import_id)>", route)) or name == "trails:compare":
            client = scenario.clients["other owner's token" if name.startswith("api:") else "other owner"]
            for method in ("GET", "POST"):
                response = client.generic(method, scenario.urls[name].replace(site_prefix, other_prefix))
                if response.status_code not in (302, 404, 405):  # `snapshot_database` detects writes
                    yield f"{method} {name} gave {response.status_code} for a row of another site"


def find_read_failures(scenario):
    """The lowest permitted role can read each page, and sees only links and forms that it can use."""
    for name, url in scenario.urls.items():
        allowed_actors = URL_PERMISSIONS[name].read
        if allowed_actors == EVERYONE or name in ("api:render_not_found", "api:api-root"):
            continue
        lowest_actor = next(
            actor
            for actor in ("guest", "viewer", "owner", "viewer's token", "owner's token")
            if actor in allowed_actors
        )
        for actor in {lowest_actor, "viewer"} & allowed_actors:
            response = scenario.clients[actor].get(url)
            if response.status_code not in (200, 405):
                yield f"{actor} got {response.status_code} for {url}"
            elif response.status_code == 200 and "text/html" in response["Content-Type"]:
                yield from (
                    f"{actor} is offered {target} on {name}"
                    for target in find_forbidden_targets(response.text, url, actor)
                )


def find_forbidden_targets(html, url, actor):
    posts = re.findall(r'hx-post="([^"]*)"', html)
    for form in re.findall(r'<form[^>]*method="post"[^>]*>', html):
        posts += re.findall(r'(?:action|hx-post)="([^"]*)"', form) or [url]
    links = re.findall(r'(?:href|hx-get)="(/sites/[^"]*)"', html)
    for targets, kind in ((links, "read"), (posts, "write")):
        names = {resolve(urlsplit(unescape(target)).path).view_name for target in targets}
        yield from (f"{kind} {name}" for name in sorted(names) if actor not in getattr(URL_PERMISSIONS[name], kind))


def find_denied_writes(scenario):
    """Without this check, a URL that denies every actor would pass."""
    for name, url in scenario.urls.items():
        allowed_actors = URL_PERMISSIONS[name].write
        if allowed_actors <= MEMBERS | {"owner's token"} and allowed_actors:
            actor = next(actor for actor in ("owner", "administrator", "owner's token") if actor in allowed_actors)
            with roll_back_changes():
                response = scenario.clients[actor].post(url)
            if is_denied(response) and response.status_code != 405:
                yield f"{actor} got {response.status_code} for POST {url}"
