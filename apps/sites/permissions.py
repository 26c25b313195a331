"""Permission checks for sites, shared by pages, exports and the API."""

from enum import IntEnum
from functools import cache
from typing import Any

from django.contrib.auth.models import AnonymousUser, User
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet
from django.http import HttpRequest

from apps.sites.models import Membership, Role, ShareLink, Site

AnyUser = User | AnonymousUser

SHARE_LINKS_SESSION_KEY = "share_links"  # maps each site id to the digest of the share link opened last


class Scope(IntEnum):
    """The data of a site that a reader can access, on pages and in exports. Each scope includes lower ones."""

    AGGREGATES = 1
    SESSIONS = 2  # single sessions
    SETUP = 3  # imports, rules and bots


def get_user_sites(user: AnyUser, owned_only: bool = False) -> QuerySet[Site]:
    """Return the sites that `user` can read, or with `owned_only` owns. The administrator owns every site."""
    if not user.is_active:
        return Site.objects.none()
    if user.is_superuser:
        return Site.objects.all()
    min_role = Role.OWNER if owned_only else Role.VIEWER
    return Site.objects.filter(pk__in=Membership.objects.filter(user=user.pk, role__gte=min_role).values("site"))


def get_role(request: HttpRequest, site_id: int) -> Role | None:
    """Return None without access. The role is queried on every request, so revocation takes effect at once."""
    if get_user_sites(request.user, owned_only=True).filter(pk=site_id).exists():
        return Role.OWNER
    if get_user_sites(request.user).filter(pk=site_id).exists():
        return Role.VIEWER
    return Role.GUEST if _get_session_links(request, site_id).exists() else None


def _get_session_links(request: HttpRequest, site_id: int) -> QuerySet[ShareLink]:
    digest = request.session.get(SHARE_LINKS_SESSION_KEY, {}).get(str(site_id))
    return ShareLink.filter_unexpired().filter(site=site_id, digest=digest) if digest else ShareLink.objects.none()


def get_shared_sites(request: HttpRequest) -> QuerySet[Site]:
    """Return the sites of the share links that this browser has opened, and that still work."""
    digests = request.session.get(SHARE_LINKS_SESSION_KEY, {}).values()
    return Site.objects.filter(pk__in=ShareLink.filter_unexpired().filter(digest__in=list(digests)).values("site"))


def get_home_url(request: HttpRequest) -> str:
    """Return the URL of the list of sites, or for a guest, who cannot open that, of a shared site."""
    if request.user.is_authenticated:
        return "/"
    sites = get_shared_sites(request)
    site_id = request.resolver_match.kwargs.get("site_id", 0) if request.resolver_match else 0
    site = sites.filter(pk=site_id).first() or sites.first()
    return site.get_absolute_url() if site else "/"


def get_user_scope(user: AnyUser, site_id: int) -> Scope:
    if get_user_sites(user, owned_only=True).filter(pk=site_id).exists():
        return Scope.SETUP
    return Scope.SESSIONS if get_user_sites(user).filter(pk=site_id).exists() else Scope.AGGREGATES


def get_scope(request: HttpRequest, site_id: int) -> Scope:
    """Return the scope of `request`, which must already have a role at the site."""
    scope = get_user_scope(request.user, site_id)
    if scope < Scope.SESSIONS and _get_session_links(request, site_id).filter(shares_sessions=True).exists():
        return Scope.SESSIONS
    return scope


def check_scope(granted_scope: Scope, required_scope: Scope) -> None:
    if granted_scope < required_scope:
        raise PermissionDenied(
            "Only the site’s owners can read this."
            if required_scope is Scope.SETUP
            else "This link does not share single sessions. The site’s owner can change that."
        )


def store_link_in_session(request: HttpRequest, link: ShareLink) -> None:
    digests = request.session.get(SHARE_LINKS_SESSION_KEY, {})
    request.session[SHARE_LINKS_SESSION_KEY] = {**digests, str(link.site_id): link.digest}


def can_add_sites(user: AnyUser) -> bool:
    """Uploads use disk space, so the viewer role is not enough."""
    return user.is_superuser or get_user_sites(user, owned_only=True).exists()


def check_administrator(request: HttpRequest) -> None:
    """Raise `PermissionDenied` unless the user can change settings that affect the host or all sites."""
    if not request.user.is_superuser:
        raise PermissionDenied("Only the administrator, who created the first account, can change this.")


def get_permission_context(request: HttpRequest) -> dict[str, Any]:
    """Context processor with lazy permission flags, so that templates show only the allowed actions."""
    site_id = request.resolver_match.kwargs.get("site_id") if request.resolver_match else None

    @cache
    def get_current_role() -> Role | None:
        return get_role(request, site_id) if site_id else None

    return {
        "is_owner": lambda: get_current_role() == Role.OWNER,
        "is_guest": lambda: get_current_role() == Role.GUEST,
        "can_read_sessions": lambda: bool(site_id and get_scope(request, site_id) >= Scope.SESSIONS),
        "can_add_sites": lambda: can_add_sites(request.user),
        "home_url": lambda: get_home_url(request) if hasattr(request, "user") else "/",
    }
