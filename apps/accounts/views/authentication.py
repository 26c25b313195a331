"""Login, password change, creation of the administrator, and opening invitations and share links."""

from http import HTTPStatus
from typing import Any

from django.contrib import auth, messages
from django.contrib.auth import views
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.forms import AuthenticationForm, PasswordChangeForm
from django.core.exceptions import NON_FIELD_ERRORS
from django.db import connection, transaction
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy
from django.utils.crypto import constant_time_compare
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from apps.accounts.forms import THROTTLED_ERROR_CODE, AccountForm, LoginForm
from apps.accounts.memberships import accept_invitation
from apps.accounts.models import Invitation
from apps.accounts.setup import get_setup_token
from apps.sites.models import ShareLink, hash_secret
from apps.sites.permissions import SHARE_LINKS_SESSION_KEY, get_shared_sites, store_link_in_session


class LoginView(views.LoginView):
    template_name = "accounts/login.html"
    form_class = LoginForm

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        shared_sites = get_shared_sites(self.request)
        return super().get_context_data(
            **context,
            needs_setup=get_setup_token() is not None,
            shared_sites=shared_sites,
            has_invalid_link=len(shared_sites) < len(self.request.session.get(SHARE_LINKS_SESSION_KEY, {})),
        )

    def form_invalid(self, form: AuthenticationForm) -> HttpResponse:
        response = super().form_invalid(form)
        if form.has_error(NON_FIELD_ERRORS, THROTTLED_ERROR_CODE):
            response.status_code = HTTPStatus.TOO_MANY_REQUESTS
        return response


class PasswordChangeView(views.PasswordChangeView):
    template_name = "accounts/password.html"
    success_url = reverse_lazy("accounts:password")

    def form_valid(self, form: PasswordChangeForm) -> HttpResponse:
        messages.success(self.request, "Your password is changed, and your other browsers are logged out.")
        return super().form_valid(form)


@login_not_required
@transaction.atomic
def create_administrator(request: HttpRequest, token: str) -> HttpResponse:
    expected_token = get_setup_token()
    if expected_token is None:
        return redirect("sites:sites")
    if not constant_time_compare(token, expected_token):
        raise Http404
    form = AccountForm(request.POST or None)
    if not form.is_valid():
        return render(request, "accounts/setup.html", {"form": form})
    with connection.cursor() as cursor:
        cursor.execute("LOCK TABLE auth_user IN EXCLUSIVE MODE")  # concurrent POSTs must not both succeed
    if get_setup_token():
        form.instance.is_superuser = True
        auth.login(request, form.save())
    return redirect("sites:sites")


@login_not_required
@never_cache
@transaction.atomic
def open_invitation(request: HttpRequest, secret: str) -> HttpResponse:
    """Only a POST accepts the invitation, so a mail scanner that opens the link does not consume it."""
    invitation = Invitation.filter_unexpired().select_for_update().filter(digest=hash_secret(secret)).first()
    if invitation is None:
        return _render_invalid_link(request)
    is_post = request.method == "POST"
    form = AccountForm(request.POST if is_post else None)
    if not request.user.is_authenticated and form.is_valid():
        auth.login(request, form.save())
    if not (is_post and request.user.pk):
        return render(request, "accounts/invitation.html", {"invitation": invitation, "form": form})
    accept_invitation(invitation, request.user.pk)
    return redirect(invitation.site)


@login_not_required
@never_cache
@require_safe
def open_share_link(request: HttpRequest, secret: str) -> HttpResponse:
    link = ShareLink.filter_unexpired().filter(digest=hash_secret(secret)).first()
    if link is None:
        return _render_invalid_link(request)
    store_link_in_session(request, link)
    return redirect(link.site)


def _render_invalid_link(request: HttpRequest) -> HttpResponse:
    return render(request, "accounts/invalid_link.html", status=404)
