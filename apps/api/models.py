"""API tokens. Only a secret's digest is stored, and deleting the row revokes the token."""

import secrets
from datetime import timedelta
from typing import Self

from django.conf import settings
from django.db import models
from django.utils import timezone

from apps.sites.models import MAX_NAME_LENGTH, Site, hash_secret
from apps.sites.permissions import get_user_sites

TOKEN_PREFIX = "webmine_"  # lets secret scanners recognize a leaked token
LAST_USED_RESOLUTION = timedelta(minutes=1)


class Token(models.Model):
    """A token never has more permissions than `user` has at the time of the request."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="tokens")
    site = models.ForeignKey(
        Site, models.CASCADE, null=True, related_name="+", help_text="Null for all sites of the user."
    )
    revoked_sites = models.ManyToManyField(Site, related_name="+", help_text="Sites that the user was removed from.")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    may_upload = models.BooleanField(default=False)
    digest = models.CharField(max_length=64, unique=True)
    created = models.DateTimeField(auto_now_add=True)
    last_used = models.DateTimeField(null=True)

    class Meta:
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def create_with_secret(cls, **fields: object) -> str:
        """Create a token with `fields` and return its secret, which cannot be recovered later."""
        secret = TOKEN_PREFIX + secrets.token_urlsafe(32)
        cls.objects.create(digest=hash_secret(secret), **fields)
        return secret

    @classmethod
    def authenticate_secret(cls, secret: str) -> Self | None:
        """Return the token of an active user that has `secret`, and update its `last_used`."""
        tokens, now = cls.objects.filter(digest=hash_secret(secret), user__is_active=True), timezone.now()
        token = tokens.select_related("user").first()
        if token and (token.last_used is None or now - token.last_used > LAST_USED_RESOLUTION):
            tokens.update(last_used=now)
        return token

    def get_sites(self, owned_only: bool = False) -> models.QuerySet[Site]:
        sites = get_user_sites(self.user, owned_only).exclude(pk__in=self.revoked_sites.all())
        return sites.filter(pk=self.site_id) if self.site_id else sites
