"""The health check, which needs no login, and the error page for outages."""

import sys

from django.contrib.auth.decorators import login_not_required
from django.db import Error, connection
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.views import defaults
from django.views.decorators.cache import never_cache

from apps.jobs.queues import get_redis_error
from webmine.infra.outages import describe_outage


@login_not_required
@never_cache
def check_health(request: HttpRequest) -> HttpResponse:
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return _build_text_response("PostgreSQL is not responding", 503)
    return (
        _build_text_response("Redis is not responding", 503) if get_redis_error() else _build_text_response("ok", 200)
    )


def show_server_error(request: HttpRequest) -> HttpResponse:
    """Django's `handler500`. An outage gets status 503 and a page that renders without the database."""
    if message := describe_outage(sys.exception()):
        accepts_html = "text/html" in request.headers.get("Accept", "")
        return (
            HttpResponse(render_to_string("503.html", {"outage": message}), status=503)
            if accepts_html
            else _build_text_response(message, 503)
        )
    return defaults.server_error(request)


def _build_text_response(text: str, status: int) -> HttpResponse:
    return HttpResponse(text + "\n", content_type="text/plain", status=status)
