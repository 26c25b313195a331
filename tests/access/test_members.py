"""Creation, expiry and revocation of invitations, share links, roles and tokens."""

import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from apps.accounts.models import Invitation
from apps.accounts.tasks import delete_expired_records
from apps.api.models import Token
from apps.sites.models import Role, ShareLink, Site

ACCOUNT = {"username": "new", "password1": "a long phrase", "password2": "a long phrase"}


@pytest.fixture
def owner(member_client, site):
    return member_client("owner", site)


def create_link(client, site, kind, **fields):
    page = client.post(f"/sites/{site.pk}/settings/people/{kind}/", {"name": "a colleague", **fields})
    return re.search(r'id="new-link">http://testserver([^<]+)', page.text)[1]


def can_read(client, site, page=""):
    return client.get(f"{site.get_absolute_url()}{page}").status_code == 200


def test_invitation_creates_one_member(owner, site, client):
    link = create_link(owner, site, "invitations", role="viewer")
    assert link.split("/")[2] not in str(list(Invitation.objects.values()))
    assert "as a site viewer" in client.get(link).text
    assert "already exists" in client.post(link, ACCOUNT | {"username": "Owner"}).text
    assert client.post(link, ACCOUNT).url == site.get_absolute_url()
    assert can_read(client, site)
    assert not can_read(client, site, "settings/")
    assert Client().post(link, ACCOUNT | {"username": "second"}).status_code == 404


def test_existing_user_accepts_by_post_and_keeps_a_higher_role(owner, site, member_client):
    other_owner = member_client("other", Site.objects.create(name="other"))
    link = create_link(owner, site, "invitations", role="owner")
    other_owner.get(link)
    assert not can_read(other_owner, site)
    other_owner.post(link)
    other_owner.post(create_link(owner, site, "invitations", role="viewer"))
    assert can_read(other_owner, site, "settings/")


@pytest.mark.parametrize(("kind", "model"), [("invitations", Invitation), ("links", ShareLink)])
def test_expired_or_revoked_link_is_not_found(owner, site, client, kind, model):
    expired_link, revoked_link = (create_link(owner, site, kind, days=7) for _ in range(2))
    newer, older = model.objects.all()
    assert timedelta(days=6) < older.expires - timezone.now() < timedelta(days=7)
    model.objects.filter(pk=older.pk).update(expires=timezone.now())
    owner.post(f"/sites/{site.pk}/settings/people/{kind}/{newer.pk}/revoke/")
    assert [client.get(link).status_code for link in (expired_link, revoked_link)] == [404, 404]
    delete_expired_records()
    assert not model.objects.exists()


def test_revoking_a_share_link_ends_existing_guest_sessions(owner, site, client):
    client.get(create_link(owner, site, "links"))
    delete_expired_records()
    assert can_read(client, site)
    ShareLink.objects.all().delete()
    assert not can_read(client, site)


def test_former_owner_loses_links_and_token_access(owner, site, member_client):
    former_owner = member_client("former", site)
    links = [create_link(former_owner, site, kind, role="owner") for kind in ("invitations", "links")]
    api_client = Client(
        headers={
            "Authorization": f"Bearer {Token.create_with_secret(user=former_owner.user, name='x', may_upload=True)}"
        }
    )
    member_url = f"/sites/{site.pk}/settings/people/members/{former_owner.user.memberships.get().pk}/"
    owner.post(member_url, {"role": "viewer"})
    assert [Client().get(link).status_code for link in links] == [404, 404]
    assert api_client.get(f"/api/v1/sites/{site.pk}").status_code == 200
    assert api_client.post(f"/api/v1/sites/{site.pk}/imports", "x", "text/plain").status_code == 404
    owner.post(member_url, {"remove": "1"})
    assert not can_read(former_owner, site)
    assert api_client.get("/api/v1/sites").json() == []
    assert "Ask a site’s owner for an invitation" in former_owner.get("/").text


def test_users_list_only_their_sites_and_own_those_that_they_add(owner, site, member_client, admin_client):
    viewer = member_client("viewer", site, Role.VIEWER)
    admin_client.post("/sites/sample/")
    administrator_site = Site.objects.exclude(pk=site.pk).get()
    owner.post("/sites/sample/")
    owner_site = Site.objects.exclude(pk__in=[site.pk, administrator_site.pk]).get()
    assert can_read(owner, owner_site, "settings/")
    assert not can_read(owner, administrator_site)
    assert re.findall(r'href="/sites/(\d+)/"', viewer.get("/").text) == [str(site.pk)]


@pytest.mark.parametrize("form_data", [{"name": ""}, {"name": "a\nb"}, {"name": "a", "role": "guest", "days": "-1"}])
@pytest.mark.parametrize("kind", ["invitations", "links"])
def test_invalid_link_fields_are_rejected(owner, site, kind, form_data):
    assert owner.post(f"/sites/{site.pk}/settings/people/{kind}/", form_data).status_code == 400
