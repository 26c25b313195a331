"""The one-time link that creates the administrator's account."""

from django.contrib.auth.models import User
from django.urls import reverse
from django.utils.crypto import salted_hmac


def get_setup_token() -> str | None:
    """Return a token derived from `SECRET_KEY`, or None once an account exists."""
    if User.objects.exists():
        return None
    return salted_hmac("webmine.accounts.setup", "owner", algorithm="sha256").hexdigest()[:32]


def get_setup_path() -> str | None:
    token = get_setup_token()
    return reverse("accounts:setup", args=[token]) if token else None
