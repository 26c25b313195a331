"""Middleware for all responses: headers, user errors, default periods, and results that a worker is still computing."""

from collections.abc import Callable, Iterator
from contextvars import Context, copy_context
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse, StreamingHttpResponse
from django.shortcuts import redirect, render
from django.utils.cache import patch_vary_headers

from apps.analysis.periods import is_large_site
from apps.analysis.results import Caller, ResultPendingError, current_caller
from apps.sites.models import Site
from apps.sites.permissions import get_role
from apps.ui.periods import build_explicit_period_url, has_period
from webmine.core.base.errors import UserError

DOWNLOAD_SUFFIXES = (".csv", ".zip", ".xlsx", ".html")


class PageMiddleware:
    """Sets cache and robots headers, adapts redirects to htmx, and renders `UserError`."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponse]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponse:
        if _contains_nul(request):
            response = render_user_error(
                request, UserError("The text contains a NUL character, which cannot be stored.")
            )
        else:
            response = self.get_response(request)
        if "HX-Request" in request.headers and response.status_code == 302:
            # Otherwise htmx would swap the target page, such as the login form, into an element of this one.
            response["HX-Redirect"] = response["Location"]
            response.status_code = 200
        response.setdefault("Cache-Control", "private, no-cache")
        response["X-Robots-Tag"] = "noindex"  # a share link may be posted publicly
        patch_vary_headers(response, ["HX-Target"])
        return response

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        return render_user_error(request, exception) if isinstance(exception, UserError) else None


def _contains_nul(request: HttpRequest) -> bool:
    """PostgreSQL rejects NUL in text. Multipart bodies are not parsed, as the request is not yet authenticated."""
    form_values = request.POST.values() if request.content_type == "application/x-www-form-urlencoded" else ()
    return any("\0" in value for value in (*request.GET.values(), *form_values))


def render_user_error(request: HttpRequest, error: UserError) -> HttpResponse:
    """Return status 400 with JSON for the API, plain text for htmx and `fetch`, and HTML otherwise."""
    if request.path.startswith("/api/"):
        return JsonResponse({"detail": str(error)}, status=400)
    if _is_script_request(request):
        headers = {"X-Invalid-Field": error.field} if error.field else None
        return HttpResponse(str(error), content_type="text/plain; charset=utf-8", status=400, headers=headers)
    return render(request, "ui/user_error.html", {"error": error}, status=400)


class DefaultPeriodMiddleware:
    """Redirects a page of a large site whose URL has no period to the URL that has one.

    A download or a fragment does not display its period, so without one it covers all time.
    """

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        return self.get_response(request)

    def process_view(
        self, request: HttpRequest, view: object, arguments: object, keyword_arguments: dict[str, Any]
    ) -> HttpResponse | None:
        site_id = keyword_arguments.get("site_id")
        if site_id is None or request.method not in ("GET", "HEAD") or has_period(request):
            return None
        if _is_download(request) or "download" in request.GET or _is_script_request(request):
            return None
        site = Site.objects.filter(pk=site_id).first()
        if site and is_large_site(site) and get_role(request, site_id) is not None:
            return redirect(build_explicit_period_url(request, site))
        return None


class PendingResultMiddleware:
    """A page shows the job's progress. Any other request blocks until the job ends. Neither runs the job itself."""

    def __init__(self, get_response: Callable[[HttpRequest], HttpResponseBase]) -> None:
        self.get_response = get_response

    def __call__(self, request: HttpRequest) -> HttpResponseBase:
        with current_caller.set(Caller.PAGE if _is_page_request(request) else Caller.DOWNLOAD):
            response = self.get_response(request)
        if isinstance(response, StreamingHttpResponse) and isinstance(response.streaming_content, Iterator):
            context = copy_context()  # the body is generated after this method returns
            context.run(current_caller.set, Caller.DOWNLOAD)
            response.streaming_content = _iterate_in_context(response.streaming_content, context)
        return response

    def process_exception(self, request: HttpRequest, exception: Exception) -> HttpResponse | None:
        if not isinstance(exception, ResultPendingError):
            return None
        template = "ui/job.html" if "HX-Request" in request.headers else "ui/pending_result.html"
        return render(request, template, {"site": exception.job.site, "job": exception.job}, status=202)


def _is_page_request(request: HttpRequest) -> bool:
    is_from_browser = "HX-Request" in request.headers or "text/html" in request.headers.get("Accept", "")
    return is_from_browser and not _is_download(request)


def _is_download(request: HttpRequest) -> bool:
    return "csv" in request.GET or request.path.endswith(DOWNLOAD_SUFFIXES) or request.path.startswith("/api/")


def _is_script_request(request: HttpRequest) -> bool:
    return "HX-Request" in request.headers or request.headers.get("Sec-Fetch-Dest") == "empty"


def _iterate_in_context(chunks: Iterator[bytes], context: Context) -> Iterator[bytes]:
    while (chunk := context.run(next, chunks, None)) is not None:
        yield chunk
