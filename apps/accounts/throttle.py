"""Rate limits for failed logins. Attempts are stored in PostgreSQL, so a restart does not reset them."""

import ipaddress
from datetime import timedelta

from django.conf import settings
from django.db.models import QuerySet
from django.http import HttpRequest
from django.utils import timezone
from django.utils.crypto import salted_hmac

from apps.accounts.models import LoginAttempt
from webmine.core.base import limits


def register_attempt(request: HttpRequest, username: str) -> bool:
    """Return whether the attempt is allowed. It is stored before counting, so concurrent ones cannot all pass."""
    delete_expired_attempts()
    attempt = LoginAttempt.objects.create(account=_hash_text(username), client=_hash_text(_get_client_address(request)))
    is_allowed = (
        LoginAttempt.objects.filter(client=attempt.client).count() <= limits.MAX_FAILED_LOGINS_PER_CLIENT
        and _filter_attempts(username).count() <= limits.MAX_FAILED_LOGINS_PER_ACCOUNT
    )
    if not is_allowed:
        attempt.delete()
    return is_allowed


def clear_client_attempts(request: HttpRequest, username: str) -> None:
    """Delete this client's attempts on `username`. Those on other accounts or by other clients still count."""
    _filter_attempts(username).filter(client=_hash_text(_get_client_address(request))).delete()


def unlock_account(username: str) -> None:
    _filter_attempts(username).delete()


def delete_expired_attempts() -> None:
    LoginAttempt.objects.filter(created__lt=timezone.now() - timedelta(minutes=limits.LOGIN_WINDOW_MINUTES)).delete()


def _filter_attempts(username: str) -> QuerySet[LoginAttempt]:
    return LoginAttempt.objects.filter(account=_hash_text(username))


def _get_client_address(request: HttpRequest) -> str:
    """Return the IPv4 address or the IPv6 /64 (one subscriber). A proxy appends the address to X-Forwarded-For."""
    forwarded_for = request.headers.get("X-Forwarded-For", "") if settings.BEHIND_PROXY else ""
    try:
        address = ipaddress.ip_address(forwarded_for.rpartition(",")[2].strip() or request.META["REMOTE_ADDR"])
    except ValueError:
        return "unknown"
    if isinstance(address, ipaddress.IPv6Address):
        return str(address.ipv4_mapped or ipaddress.ip_network((int(address), 64), strict=False))
    return str(address)


def _hash_text(text: str) -> str:
    return salted_hmac("webmine.accounts.throttle", text, algorithm="sha256").hexdigest()
