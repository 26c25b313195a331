"""The URLs of the API, which authenticates by token instead of login, and of the token page."""

from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.urls import URLPattern, include, path, re_path
from django.views.decorators.csrf import csrf_exempt
from ninja import NinjaAPI
from ninja.errors import AuthenticationError

from apps.api import sites, tables, views
from apps.api.authentication import Bearer, render_unauthorized, require_login_or_token
from apps.ui.middleware import render_user_error
from webmine.core.base.errors import UserError

api = NinjaAPI(
    title="webmine",
    version="1",
    description="Read a site's tables and import its logs.",
    auth=Bearer(),
    docs_url=None,  # Swagger's page needs scripts that the content security policy forbids
    docs_decorator=require_login_or_token,
    urls_namespace="api",
)
api.add_router("", sites.router)
api.add_router("", tables.router)
api.add_exception_handler(AuthenticationError, render_unauthorized)
api.exception_handler(UserError)(render_user_error)


@api.exception_handler(PermissionDenied)
def render_forbidden(request: HttpRequest, error: PermissionDenied) -> HttpResponse:
    return JsonResponse({"detail": str(error)}, status=403)


@csrf_exempt
@require_login_or_token
def render_not_found(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"detail": "There is no such URL. openapi.json describes all operations."}, status=404)


def _build_api_patterns() -> list[URLPattern]:
    """Ninja's root pattern comes after the catch-all, as it exists only for `reverse`."""
    *operations, root = api.urls[0]
    patterns = [
        pattern for pattern in (*operations, re_path("", render_not_found), root) if isinstance(pattern, URLPattern)
    ]
    for pattern in patterns:
        login_not_required(pattern.callback)
    return patterns


token_patterns = [
    path("", views.list_tokens, name="tokens"),
    path("<int:pk>/revoke/", views.revoke_token, name="revoke"),
]
urlpatterns = [
    path("api/v1/", include((_build_api_patterns(), "ninja"), namespace="api")),
    path("sites/<int:site_id>/reports/api/", include((token_patterns, "tokens"))),
]
