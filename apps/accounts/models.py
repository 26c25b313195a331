"""Invitations to a site, the login attempts that are counted for throttling, and recent form submissions."""

from django.db import models

from apps.sites.models import MEMBER_ROLES, SecretLink


class Invitation(SecretLink):
    """A single-use link that creates a `Membership` with `role`."""

    role = models.PositiveSmallIntegerField(choices=MEMBER_ROLES)


class LoginAttempt(models.Model):
    """A failed or pending login. `account` and `client` are keyed hashes."""

    account = models.CharField(max_length=64, db_index=True)
    client = models.CharField(max_length=64, db_index=True)
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"Attempt {self.pk}"


class Submission(models.Model):
    """A form submission that is running or has succeeded. `digest` is a keyed hash of its user, URL and fields."""

    digest = models.CharField(max_length=64, unique=True)
    location = models.TextField(blank=True, help_text="The URL that its response redirected to.")
    created = models.DateTimeField(auto_now_add=True)

    def __str__(self) -> str:
        return f"Submission {self.pk}"
