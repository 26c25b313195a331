"""A repeated submission has no second effect, and readers who lose access get a page that leads somewhere."""

from urllib.parse import urlencode

from apps.sites.models import ShareLink


def post_form(client, url, **fields):
    return client.post(url, urlencode(fields), content_type="application/x-www-form-urlencoded")


def test_repeated_key_creates_one_invitation(site, admin_client):
    url = f"/sites/{site.pk}/settings/people/invitations/"
    statuses = [post_form(admin_client, url, name="Ana", idempotency_key=key).status_code for key in "aab"]
    assert (statuses, site.invitations.count()) == ([200, 400, 200], 2)


def test_repeated_key_gets_the_redirect_of_the_first_request(site, admin_client):
    responses = [post_form(admin_client, f"/sites/{site.pk}/delete/", idempotency_key="a") for _ in range(2)]
    assert [response.get("Location") for response in responses] == ["/", "/"]


def test_failed_submission_can_be_repeated(site, admin_client):
    url = f"/sites/{site.pk}/settings/"
    assert all("must be 1 to" in post_form(admin_client, url, name="", idempotency_key="a").text for _ in range(2))


def test_guest_is_led_back_to_the_shared_site(site, client, admin_user):
    secret = ShareLink.create_with_secret(site=site, creator=admin_user, name="Guest", expires=None)
    client.get(f"/shared/{secret}/")
    link = f'href="{site.get_absolute_url()}">'
    assert f"{link}Go to" in client.get(f"/sites/{site.pk}/settings/").text
    assert f"{link}Open" in client.get("/", follow=True).text
    ShareLink.objects.all().delete()
    assert "has expired or been revoked" in client.get(site.get_absolute_url(), follow=True).text


def test_user_without_a_site_is_told_how_to_get_access(site, client, django_user_model):
    client.force_login(django_user_model.objects.create_user("removed"))
    assert "Ask a site’s owner for an invitation" in client.get("/").text
