"""Filling the disk cache after an import, so that the first reader of a large site does not wait."""

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlencode

from django.contrib.auth.models import User
from django.http import HttpRequest, QueryDict
from django.urls import resolve, reverse

from apps.jobs.dispatch import enqueue
from apps.jobs.models import Job
from apps.jobs.registry import task
from apps.sites.models import Site
from webmine.core.base.errors import UserError
from webmine.core.base.memory import release_free_memory

MIN_SESSIONS = 50_000  # below it, pages are fast without a cache
PAGE_NAMES = (
    *("sites:site", "sites:choices", "rules:advice", "goals:choices", "trails:trails", "trails:flow"),
    *("profiles:profiles", "findings:findings", "findings:changes", "findings:movers"),
)
SLOW_PAGE_NAMES = ("trails:memory", "trails:prefetch")  # precomputed only for the overview's period


def enqueue_precomputation(site: Site) -> None:
    if site.session_count >= MIN_SESSIONS:
        enqueue(precompute_pages, site)


@task()
def precompute_pages(job: Job) -> None:
    """Load each table and render the main pages. What `cached_on_disk` stores meanwhile is the only output."""
    from apps.analysis.assignments import load_assignments
    from apps.analysis.cache import clear_cache
    from apps.analysis.periods import get_overview_period, is_large_site
    from apps.analysis.profiles import NO_PROFILE
    from apps.analysis.tables import get_tables
    from apps.ui.links import ALL_TIME
    from webmine.core.segments.segment import Segment

    site = job.site
    periods = [get_overview_period(site)]
    if periods[0] and not is_large_site(site):
        periods.append({})
    paths = [reverse(name, args=[site.pk]) for name in PAGE_NAMES]
    paths += [reverse("goals:goal", args=[site.pk, goal.pk]) for goal in site.goals.all()]
    labels = [*load_assignments(site).visible_profiles, NO_PROFILE]
    paths += [reverse("profiles:profile", args=[site.pk, label]) for label in labels]
    slow_paths = [reverse(name, args=[site.pk]) for name in SLOW_PAGE_NAMES]
    definitions = [
        definition
        for definition in get_tables().values()
        if Segment in definition.parameter_types and not definition.has_session_rows
    ]
    for index, period in enumerate(periods):
        job.report_progress(index / len(periods), "Preparing pages")
        for path in paths if index else paths + slow_paths:
            with suppress(UserError):
                _render_page(path, period or {"period": ALL_TIME})
        for definition in definitions:
            with suppress(UserError):  # the table needs a parameter, such as a goal
                definition.load_data(site, period)
        clear_cache()
        release_free_memory()


def _render_page(path: str, query: Mapping[str, object]) -> None:
    """Call the view of `path` as an administrator would, so that the cache keys are exactly those of the page."""
    request = HttpRequest()
    request.method, request.path, request.GET = "GET", path, QueryDict(urlencode(query))
    request.user, request.resolver_match = User(is_superuser=True), (match := resolve(path))
    match.func(request, **match.kwargs)
