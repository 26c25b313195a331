"""A site, and the memberships and share links that grant access to it."""

import hashlib
import secrets
from typing import Self

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone

from webmine.core.base.errors import UserError
from webmine.core.classification import CLASSIFIER_VERSION

MAX_NAME_LENGTH = 100


def generate_key() -> bytes:
    return secrets.token_bytes(32)


def get_classifier_version() -> int:
    return CLASSIFIER_VERSION


class Site(models.Model):
    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)
    created = models.DateTimeField(auto_now_add=True)
    key = models.BinaryField(default=generate_key, help_text="The key of the hashes that replace client IP addresses.")
    rules = models.JSONField(default=dict)
    parser_options = models.JSONField(
        default=dict, help_text="`ParserOptions` for logs whose format cannot be detected."
    )
    inferred_settings = models.JSONField(default=dict, help_text="`InferredSiteSettings`, from the stored requests.")
    classifier_version = models.PositiveSmallIntegerField(
        default=get_classifier_version, help_text="The `CLASSIFIER_VERSION` that built the stored sessions."
    )
    data_version = models.PositiveIntegerField(default=0, help_text="Incremented whenever the sessions change.")
    session_count = models.PositiveBigIntegerField(default=0)
    page_count = models.PositiveIntegerField(default=0)
    first_day = models.DateField(null=True)
    last_day = models.DateField(null=True)

    is_read_by_guest = False  # not stored: set on the instance that a view gets for a share link

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("sites:site", args=[self.pk])


def get_site_by_name(name: str) -> Site:
    site = Site.objects.filter(name=name.strip()).first()
    if site is None:
        site_names = ", ".join(Site.objects.values_list("name", flat=True))
        hint = f"Available sites: {site_names}." if site_names else "Import a log."
        raise UserError(f"There is no site named “{name}”. {hint}")
    return site


class Role(models.IntegerChoices):
    """Each role includes the permissions of lower ones. A guest has a share link and needs no account."""

    GUEST = 1
    VIEWER = 2
    OWNER = 3


MEMBER_ROLES = [(role.value, role.label) for role in (Role.VIEWER, Role.OWNER)]


def hash_secret(secret: str) -> str:
    """Return the SHA-256 hex digest of `secret`, which has 256 random bits and so needs no slow hash."""
    return hashlib.sha256(secret.encode()).hexdigest()


class Membership(models.Model):
    site = models.ForeignKey(Site, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="memberships")
    role = models.PositiveSmallIntegerField(choices=MEMBER_ROLES)

    class Meta:
        ordering = ["pk"]
        constraints = [models.UniqueConstraint(fields=["site", "user"], name="one_membership")]

    def __str__(self) -> str:
        return f"{self.user} at {self.site}"


class SecretLink(models.Model):
    """A URL that contains a secret. Only the secret's digest is stored, and deleting the row revokes the link."""

    site = models.ForeignKey(Site, models.CASCADE, related_name="%(class)ss")
    creator = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    name = models.CharField(max_length=MAX_NAME_LENGTH, help_text="The recipient of the link.")
    digest = models.CharField(max_length=64, unique=True)
    created = models.DateTimeField(auto_now_add=True)
    expires = models.DateTimeField(null=True)

    class Meta:
        abstract = True
        ordering = ["-pk"]

    def __str__(self) -> str:
        return self.name

    @classmethod
    def create_with_secret(cls, **fields: object) -> str:
        """Create a link with `fields` and return its secret, which cannot be recovered later."""
        secret = secrets.token_urlsafe(32)
        cls._default_manager.create(digest=hash_secret(secret), **fields)
        return secret

    @classmethod
    def filter_unexpired(cls) -> models.QuerySet[Self]:
        return cls._default_manager.exclude(expires__lte=timezone.now())


class ShareLink(SecretLink):
    """Grants `Role.GUEST` to anyone who opens it."""

    shares_sessions = models.BooleanField(default=False, help_text="Whether guests can read single sessions.")
