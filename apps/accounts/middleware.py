"""Middleware that runs each submission of a form once, however often the browser sends it."""

from collections.abc import Callable

from django.http import HttpRequest, HttpResponseBase, HttpResponseRedirect
from django.utils.crypto import salted_hmac

from apps.accounts.models import Submission
from apps.ui.middleware import render_user_error
from webmine.core.base.errors import UserError

IDEMPOTENCY_FIELD = "idempotency_key"  # a random value, which static/ui/forms.js adds


class IdempotencyMiddleware:
    """A repeated POST gets the redirect of the first. Other responses are not stored, as they may contain secrets."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        is_form = request.content_type == "application/x-www-form-urlencoded"
        if not (is_form and IDEMPOTENCY_FIELD in request.POST and request.user.is_authenticated):
            return self.get_response(request)
        content = repr((request.user.pk, request.get_full_path(), sorted(request.POST.lists())))
        digest = salted_hmac("webmine.accounts.submission", content, algorithm="sha256").hexdigest()
        submission, is_new = Submission.objects.get_or_create(digest=digest)
        if submission.location:
            return HttpResponseRedirect(submission.location)
        if not is_new:
            return render_user_error(request, UserError("This was already sent. Reload the page to see the result."))
        response = self.get_response(request)
        if response.status_code >= 400:
            submission.delete()
        elif isinstance(response, HttpResponseRedirect):
            submission.location = response.url
            submission.save(update_fields=["location"])
        return response
