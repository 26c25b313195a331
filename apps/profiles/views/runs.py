"""The settings page: saved runs with other parameters, and the site's own parameters."""

from typing import Any

from django.http import HttpRequest, HttpResponseBase
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from apps.analysis.analyses import PROFILES
from apps.analysis.models import Result, get_profile_parameters
from apps.analysis.results import find_result, save_run
from apps.analysis.tasks import enqueue_default_result
from apps.profiles import services
from apps.profiles.views.context import get_run_or_404
from apps.sites.decorators import owner_view, site_view
from apps.sites.models import Site
from apps.ui.links import build_site_url
from webmine.core.base.errors import UserError
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.segments.segment import Segment


@owner_view
def list_runs(request: HttpRequest, site: Site) -> HttpResponseBase:
    if request.method == "POST":
        return _create_run(request, site, ProfileParameters.from_mapping(request.POST))
    site_parameters = get_profile_parameters(site)
    saved_runs = site.results.filter(analysis=PROFILES.name, is_pinned=True).select_related("job")
    context = {
        "site": site,
        "parameters": site_parameters,
        "overrides": _get_overrides_by_label(site_parameters),
        "current_run": find_result(PROFILES, site, Segment(), site_parameters),
        "saved_runs": [_build_run_row(run, site_parameters) for run in saved_runs],
    }
    return render(request, "profiles/runs.html", context)


@require_POST
@site_view
def edit_run(request: HttpRequest, site: Site, pk: int) -> HttpResponseBase:
    run = get_run_or_404(site, pk)
    parameters = ProfileParameters.from_mapping(run.parameters)
    match request.POST.get("action"):
        case "adopt":
            services.adopt_run(run)
            return redirect("profiles:profiles", site.pk)
        case "repeat":
            return _create_run(request, site, parameters)
        case "delete":
            run.delete()
            return redirect("profiles:runs", site.pk)
    raise UserError("The action must be one of adopt, repeat, delete.")


@require_POST
@site_view
def restart_mining(request: HttpRequest, site: Site) -> HttpResponseBase:
    """Retry a failed job or, with `action=defaults`, reset the site's parameters."""
    if request.POST.get("action") == "defaults":
        services.adopt_parameters(site, ProfileParameters())
    else:
        enqueue_default_result(PROFILES, site)
    return redirect("profiles:profiles", site.pk)


def _create_run(request: HttpRequest, site: Site, parameters: ProfileParameters) -> HttpResponseBase:
    run = save_run(PROFILES, site, Segment(), parameters)
    return redirect(build_site_url(request, "profiles:profiles", site.pk, run=run.pk))


def _build_run_row(run: Result, site_parameters: ProfileParameters) -> dict[str, Any]:
    parameters = ProfileParameters.from_mapping(run.parameters)
    return {
        "run": run,
        "overrides": _get_overrides_by_label(parameters),
        "has_site_parameters": parameters == site_parameters,
        "assigned_count": sum(profile["sessions"] for profile in run.metadata.get("profiles", [])),
    }


def _get_overrides_by_label(parameters: ProfileParameters) -> dict[str, Any]:
    """Return the values that differ from their defaults."""
    values = {setting: getattr(parameters, setting.name) for setting in parameters.get_settings()}
    return {setting.metadata.label: value for setting, value in values.items() if value != setting.default}
