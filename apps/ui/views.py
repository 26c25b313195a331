"""The views that every page may request: Plotly's script and a job's progress."""

import gzip
from functools import cache
from importlib import metadata
from pathlib import Path

from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.cache import cache_control
from django.views.decorators.http import require_safe
from django.views.decorators.vary import vary_on_headers

from apps.jobs.models import Job
from apps.sites.permissions import get_role

PLOTLY_DISTRIBUTION = metadata.distribution("plotly")
PLOTLY_MAX_AGE_SECONDS = 365 * 24 * 3600


@login_not_required
@require_safe
@cache_control(public=True, max_age=PLOTLY_MAX_AGE_SECONDS, immutable=True)
@vary_on_headers("Accept-Encoding")
def serve_plotly(request: HttpRequest) -> HttpResponse:
    """Serve the script of the installed package. Its URL contains the version, so browsers can cache it."""
    headers = {"Content-Type": "text/javascript; charset=utf-8"}
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        return HttpResponse(_compress_plotly(), headers={**headers, "Content-Encoding": "gzip"})
    return HttpResponse(gzip.decompress(_compress_plotly()), headers=headers)


@cache
def _compress_plotly() -> bytes:
    path = Path(str(PLOTLY_DISTRIBUTION.locate_file("plotly/package_data/plotly.min.js")))
    return gzip.compress(path.read_bytes(), compresslevel=6)


@login_not_required
def show_job_progress(request: HttpRequest, pk: int) -> HttpResponse:
    """Render the progress bar, or tell htmx to reload the page if the job has ended or is not accessible."""
    job = Job.objects.filter(pk=pk).first()
    if job is None or not job.active or get_role(request, job.site_id) is None:
        return HttpResponse(headers={"HX-Refresh": "true"})
    return render(request, "ui/job.html", {"job": job})
