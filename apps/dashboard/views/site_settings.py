"""Renaming and deleting a site, and the values that its filter form suggests."""

from django.contrib import messages
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.http import require_POST

from apps.analysis.cache import cached_on_disk
from apps.analysis.profiles import get_profile_names
from apps.analysis.sessions import load_sessions
from apps.dashboard import deletion
from apps.sites.decorators import owner_view, site_view
from apps.sites.models import Site
from apps.sites.validators import build_duplicate_name_error, clean_name
from webmine.core.segments.segment import Segment
from webmine.core.sessions.totals import list_filter_values


@site_view
def list_filter_choices(request: HttpRequest, site: Site) -> HttpResponse:
    segment = Segment.from_mapping(request.GET)
    choices = _load_filter_values(site, Segment(since=segment.since, until=segment.until))
    context = {"choices": choices, "profile_names": get_profile_names(site), "segment": segment}
    return render(request, "dashboard/filter_choices.html", context)


@cached_on_disk
def _load_filter_values(site: Site, period: Segment) -> object:
    return list_filter_values(load_sessions(site, period))


@owner_view
def edit_settings(request: HttpRequest, site: Site) -> HttpResponse:
    if request.method != "POST":
        return render(request, "dashboard/settings.html", {"site": site})
    name = clean_name(request.POST.get("name", ""))
    try:
        with transaction.atomic():
            Site.objects.filter(pk=site.pk).update(name=name)
    except IntegrityError:
        raise build_duplicate_name_error(name) from None
    messages.success(request, f"The site is now named “{name}”.")
    return redirect("sites:settings", site.pk)


@require_POST
@owner_view
def delete_site(request: HttpRequest, site: Site) -> HttpResponse:
    deletion.delete_site(site)
    messages.success(request, f"“{site.name}” was deleted, with all of its data.")
    return redirect("sites:sites")
