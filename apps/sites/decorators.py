"""View decorators that check the request's role and replace the URL's `site_id` with the `Site`."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import redirect_to_login
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponseBase
from django.shortcuts import get_object_or_404

from apps.sites.models import Role, Site
from apps.sites.permissions import get_role

View = Callable[..., HttpResponseBase]


def site_view(view: View) -> View:
    """Allow GET and HEAD for every role, and other methods for owners."""
    return _require_role(view, read_role=Role.GUEST, write_role=Role.OWNER)


def owner_view(view: View) -> View:
    """Allow all methods for owners only."""
    return _require_role(view, read_role=Role.OWNER, write_role=Role.OWNER)


def member_view(view: View) -> View:
    """Allow all methods for viewers and owners, on pages where members edit their own objects."""
    return _require_role(view, read_role=Role.VIEWER, write_role=Role.VIEWER)


def _require_role(view: View, read_role: Role, write_role: Role) -> View:
    @wraps(view)
    def call_view(request: HttpRequest, site_id: int, **arguments: Any) -> HttpResponseBase:
        role = get_role(request, site_id)
        if role is None and not request.user.is_authenticated:
            return redirect_to_login(request.get_full_path())
        if role is None:
            raise Http404  # indistinguishable from a site that does not exist
        if role < (read_role if request.method in ("GET", "HEAD") else write_role):
            raise PermissionDenied(
                "You can view this site’s results. Only its owners can change it or view its settings."
            )
        site = get_object_or_404(Site, pk=site_id)
        site.is_read_by_guest = role == Role.GUEST
        return view(request, site, **arguments)

    return login_not_required(call_view)
