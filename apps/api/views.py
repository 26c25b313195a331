"""The page on which members create and revoke their API tokens."""

from django.contrib import messages
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from apps.api.models import Token
from apps.sites.decorators import member_view
from apps.sites.models import Site
from apps.sites.validators import clean_name


@never_cache
@member_view
def list_tokens(request: HttpRequest, site: Site) -> HttpResponse:
    """A POST creates a token. Its secret is rendered in this response and never stored in a cookie or session."""
    context = {
        "site": site,
        "secret": _create_token(request, site) if request.method == "POST" else None,
        "tokens": _filter_user_tokens(request, site),
        "site_api_url": request.build_absolute_uri(reverse("api:get_site", args=[site.pk])),
    }
    return render(request, "api/tokens.html", context)


def _create_token(request: HttpRequest, site: Site) -> str:
    name = clean_name(request.POST.get("name", ""), object_type="token")
    token_site = None if "all_sites" in request.POST else site
    return Token.create_with_secret(
        user=request.user, site=token_site, name=name, may_upload="may_upload" in request.POST
    )


def _filter_user_tokens(request: HttpRequest, site: Site) -> QuerySet[Token]:
    return Token.objects.filter(Q(site=site) | Q(site=None), user=request.user.pk).exclude(revoked_sites=site)


@require_POST
@member_view
def revoke_token(request: HttpRequest, site: Site, pk: int) -> HttpResponse:
    token = get_object_or_404(_filter_user_tokens(request, site), pk=pk)
    token.delete()
    messages.success(request, f"The token “{token.name}” no longer works.")
    return redirect("tokens:tokens", site.pk)
