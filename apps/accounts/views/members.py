"""The page on which owners manage a site's members, invitations and share links."""

from dataclasses import dataclass
from datetime import timedelta

from django.contrib import messages
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.utils import timezone
from django.views.decorators.http import require_POST

from apps.accounts.memberships import change_role
from apps.accounts.models import Invitation
from apps.sites.decorators import owner_view
from apps.sites.models import Role, SecretLink, ShareLink, Site
from apps.sites.validators import clean_name
from webmine.core.base import limits
from webmine.core.base.parameters import Parameters, define_setting


@dataclass(frozen=True)
class AccessOptions(Parameters):
    role: str = define_setting("viewer", "Role", "The role that is granted.", choices=("viewer", "owner"))
    days: int = define_setting(0, "Days", "Days until a share link expires, or 0 for never.", low=0, high=3650)


@owner_view
def list_members(request: HttpRequest, site: Site) -> HttpResponse:
    return _render_members(request, site)


def _render_members(request: HttpRequest, site: Site, new_link: str = "") -> HttpResponse:
    """`new_link` contains a secret, so it is rendered in this response and never stored in a cookie or session."""
    context = {
        "site": site,
        "administrators": User.objects.filter(is_superuser=True),
        "members": site.memberships.filter(user__is_superuser=False).select_related("user"),
        "invitations": Invitation.filter_unexpired().filter(site=site),
        "links": ShareLink.filter_unexpired().filter(site=site),
        "new_link": new_link and request.build_absolute_uri(new_link),
        "invitation_days": limits.INVITATION_EXPIRY_DAYS,
    }
    return render(request, "accounts/members.html", context)


@require_POST
@owner_view
def create_invitation(request: HttpRequest, site: Site) -> HttpResponse:
    role = Role[AccessOptions.from_mapping(request.POST).role.upper()]
    secret = _create_link(Invitation, request, site, limits.INVITATION_EXPIRY_DAYS, role=role)
    return _render_members(request, site, new_link=reverse("accounts:invitation", args=[secret]))


@require_POST
@owner_view
def create_share_link(request: HttpRequest, site: Site) -> HttpResponse:
    days = AccessOptions.from_mapping(request.POST).days
    secret = _create_link(ShareLink, request, site, days, shares_sessions="shares_sessions" in request.POST)
    return _render_members(request, site, new_link=reverse("accounts:shared", args=[secret]))


@require_POST
@owner_view
def set_session_sharing(request: HttpRequest, site: Site, pk: int) -> HttpResponse:
    link = get_object_or_404(ShareLink, site=site, pk=pk)
    link.shares_sessions = "shares_sessions" in request.POST
    link.save(update_fields=["shares_sessions"])
    verb = "now shares" if link.shares_sessions else "no longer shares"
    messages.success(request, f"The link for “{link.name}” {verb} single sessions.")
    return redirect("accounts:people", site.pk)


def _create_link(model: type[SecretLink], request: HttpRequest, site: Site, days: int, **fields: object) -> str:
    name = clean_name(request.POST.get("name", ""), object_type="link")
    expires = timezone.now() + timedelta(days=days) if days else None
    return model.create_with_secret(site=site, creator=request.user, name=name, expires=expires, **fields)


@require_POST
@owner_view
def revoke_link(request: HttpRequest, site: Site, model: type[SecretLink], pk: int) -> HttpResponse:
    link = get_object_or_404(model, site=site, pk=pk)
    link.delete()
    messages.success(request, f"The link for “{link.name}” no longer works.")
    return redirect("accounts:people", site.pk)


@require_POST
@owner_view
def update_member(request: HttpRequest, site: Site, pk: int) -> HttpResponse:
    membership = get_object_or_404(site.memberships, pk=pk)
    role = None if "remove" in request.POST else Role[AccessOptions.from_mapping(request.POST).role.upper()]
    change_role(membership, role)
    messages.success(request, f"{membership.user} is now {'a site ' + role.label.lower() if role else 'removed'}.")
    return redirect("sites:sites") if membership.user == request.user else redirect("accounts:people", site.pk)
