import pytest
from django.test import Client


@pytest.fixture
def member_client(django_user_model):
    """A factory that creates a user with `role` at `site` and returns a client logged in as that user."""
    from apps.sites.models import Role

    def create_client(name, site, role=Role.OWNER):
        user = django_user_model.objects.create_user(name, password="a long phrase")
        site.memberships.create(user=user, role=role)
        client = Client()
        client.force_login(user)
        client.user = user
        return client

    return create_client
