"""Token authentication, and the sites that a token can access."""

from collections.abc import Callable
from functools import wraps
from typing import Any, cast

from django.http import HttpRequest, HttpResponse, JsonResponse
from ninja.errors import HttpError
from ninja.security import HttpBearer

from apps.api.models import Token
from apps.sites.models import Site
from apps.sites.permissions import Scope, check_scope, get_user_scope

UNAUTHORIZED_MESSAGE = "Send “Authorization: Bearer TOKEN” with a valid token from a site's Reports tab."


class Bearer(HttpBearer):
    """The class name is the name of the security scheme in openapi.json."""

    def authenticate(self, request: HttpRequest, token: str) -> Token | None:
        return Token.authenticate_secret(token)


def get_token(request: HttpRequest) -> Token:
    return cast(Token, vars(request)["auth"])


def get_token_site(request: HttpRequest, site_id: int, for_upload: bool = False) -> Site:
    token = get_token(request)
    if for_upload and not token.may_upload:
        raise HttpError(403, "This token is read-only. Create one that may upload logs.")
    site = token.get_sites(for_upload).filter(pk=site_id).first()
    if site is None:
        raise HttpError(404, f"This token has no access to site {site_id}. /sites lists its sites.")
    return site


def get_token_scope(request: HttpRequest, site: Site) -> Scope:
    return get_user_scope(get_token(request).user, site.pk)


def get_owned_site(request: HttpRequest, site_id: int) -> Site:
    """Return the site if the token's user owns it. `Token.may_upload` is not required."""
    site = get_token_site(request, site_id)
    check_scope(get_token_scope(request, site), Scope.SETUP)
    return site


def render_unauthorized(*_arguments: object) -> HttpResponse:
    return JsonResponse({"detail": UNAUTHORIZED_MESSAGE}, status=401, headers={"WWW-Authenticate": "Bearer"})


def require_login_or_token(view: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(view)
    def call_view(request: HttpRequest, **arguments: Any) -> Any:
        if request.user.is_authenticated or Bearer()(request):
            return view(request, **arguments)
        return render_unauthorized()

    return call_view
