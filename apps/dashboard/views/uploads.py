"""The endpoints of chunked uploads, and the views that start an import or create a site from one."""

import tempfile
from datetime import timedelta
from functools import wraps
from pathlib import Path
from typing import Any, cast

from django.conf import settings
from django.contrib.auth.models import User
from django.core.exceptions import PermissionDenied
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect, render
from django.utils import timezone
from django.views.decorators.http import require_http_methods, require_POST

from apps.ingestion.importing import enqueue_import, filter_abandoned_sites
from apps.ingestion.uploads import Upload
from apps.jobs.models import Job
from apps.sites.decorators import View, owner_view
from apps.sites.models import MAX_NAME_LENGTH, Role, Site
from apps.sites.permissions import can_add_sites, get_user_sites
from apps.sites.validators import build_duplicate_name_error, clean_name
from webmine.core.sample import shop
from webmine.core.sample.generator import generate_sample_log


def require_site_creator(view: View) -> View:
    """Allow users who can add sites. An upload has no site yet; only the user who began it knows its key."""

    @wraps(view)
    def check_permission(request: HttpRequest, **arguments: Any) -> HttpResponseBase:
        if not can_add_sites(request.user):
            raise PermissionDenied("Only owners add sites. To see or to own one, ask its owner for an invitation.")
        return view(request, **arguments)

    return check_permission


@require_POST
@require_site_creator
def create_upload(request: HttpRequest) -> HttpResponse:
    upload = Upload.begin(request.user.pk, request.body)
    return JsonResponse({"key": upload.key, "received": upload.get_received_sizes()})


@require_http_methods(["PUT"])
@require_site_creator
def upload_chunk(request: HttpRequest, key: str, index: int, offset: int) -> HttpResponse:
    length = int(request.headers.get("Content-Length") or 0)
    return JsonResponse({"received": Upload.find(key).write_chunk(index, offset, request, length)})


@require_http_methods(["DELETE"])
@require_site_creator
def delete_upload(request: HttpRequest, key: str) -> HttpResponse:
    Upload.find(key).cancel()
    return JsonResponse({})


@require_POST
@owner_view
def create_import(request: HttpRequest, site: Site) -> HttpResponse:
    return _start_import(request, site)


@require_site_creator
def create_site(request: HttpRequest) -> HttpResponse:
    if request.method != "POST":
        return render(request, "imports/new_site.html", {"is_first_site": not get_user_sites(request.user).exists()})
    name = clean_name(request.POST.get("name", ""))
    with transaction.atomic():
        abandoned_site = filter_abandoned_sites(get_user_sites(request.user, owned_only=True)).filter(name=name).first()
        return _start_import(request, abandoned_site or _create_owned_site(request, name))


@require_POST
@require_site_creator
@transaction.atomic
def create_sample_site(request: HttpRequest) -> HttpResponse:
    owned_sites = get_user_sites(request.user, owned_only=True)
    is_name_taken = Site.objects.filter(name=shop.NAME).exclude(pk__in=owned_sites).exists()
    name = f"{shop.NAME} of {request.user}"[:MAX_NAME_LENGTH] if is_name_taken else shop.NAME
    site = owned_sites.filter(name=name).first() or _create_owned_site(request, name)
    if site.imports.exclude(job__state=Job.State.FAILED).exists():
        return redirect(site)
    directory = Path(tempfile.mkdtemp(dir=settings.UPLOAD_DIR))
    (directory / "0").write_text(generate_sample_log(timezone.now().date() - timedelta(days=2)))
    return redirect(enqueue_import(site, directory, ["access.log"]))


def _create_owned_site(request: HttpRequest, name: str) -> Site:
    try:
        site = Site.objects.create(name=name)
    except IntegrityError:
        raise build_duplicate_name_error(name) from None
    site.memberships.create(user=cast(User, request.user), role=Role.OWNER)
    return site


def _start_import(request: HttpRequest, site: Site) -> HttpResponse:
    log_import = enqueue_import(site, *Upload.find(request.POST.get("upload", "")).finish())
    return JsonResponse({"url": log_import.get_absolute_url()})
