"""A site's parser options: its custom log format, and the order of day and month in ambiguous dates."""

from dataclasses import replace

from django.contrib import messages
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from apps.dashboard.deletion import delete_site
from apps.ingestion.importing import enqueue_import, filter_abandoned_sites
from apps.ingestion.models import Import, WatchedDirectory
from apps.ingestion.uploads import UPLOAD_EXPIRED_MESSAGE, Upload
from apps.sites.decorators import owner_view
from apps.sites.models import Site
from webmine.core.base.errors import UserError
from webmine.core.logs.options import ParserOptions
from webmine.core.logs.preview import PREVIEW_FIELDS, Preview, build_preview


@owner_view
def edit_custom_format(request: HttpRequest, site: Site) -> HttpResponse:
    if request.method != "POST":
        context = {"site": site, "parser_options": ParserOptions.from_mapping(site.parser_options)}
        return render(request, "imports/format.html", context)
    _save_parser_options(site, ParserOptions.from_mapping(request.POST))
    messages.success(request, "Saved. Logs that you import from now on are read this way.")
    return redirect("imports:imports", site.pk)


@require_POST
@owner_view
def preview_custom_format(request: HttpRequest, site: Site) -> HttpResponse:
    """The sample contains client addresses, so it is sent only in a POST body and is never stored."""
    try:
        preview = build_preview(request.POST.get("sample", ""), ParserOptions.from_mapping(request.POST))
    except UserError as error:
        preview = Preview([], [], str(error))
    context = {
        "preview": preview,
        "field_names": [name for name in PREVIEW_FIELDS if any(line.fields.get(name) for line in preview.lines)],
        "request_count": sum(bool(line.fields) for line in preview.lines),
    }
    return render(request, "imports/format_preview.html", context)


@require_POST
@owner_view
def save_date_order(request: HttpRequest, site: Site, pk: int) -> HttpResponse:
    """Retry the import `pk` with the posted order in `dates`. An empty value cancels the import."""
    failed_import = get_object_or_404(site.imports, pk=pk)
    upload = find_suspended_upload(failed_import)
    if upload is None:
        raise UserError(UPLOAD_EXPIRED_MESSAGE)
    if not request.POST.get("dates"):
        upload.cancel()
        if filter_abandoned_sites(Site.objects.filter(pk=site.pk)).exists():
            delete_site(site)
            return redirect("sites:sites")
        failed_import.delete()
        return redirect("imports:imports", site.pk)
    _save_parser_options(site, replace(ParserOptions.from_mapping(site.parser_options), dates=request.POST["dates"]))
    new_import = enqueue_import(site, *upload.finish())
    failed_import.delete()
    return redirect(new_import)


def find_suspended_upload(log_import: Import) -> Upload | None:
    """Return the upload of `log_import` if it failed on ambiguous dates and its files still exist."""
    if not (log_import.job and log_import.job.failed):
        return None
    try:
        return Upload.find(log_import.job.arguments.get("folder", ""))
    except UserError:
        return None


def _save_parser_options(site: Site, parser_options: ParserOptions) -> None:
    Site.objects.filter(pk=site.pk).update(parser_options=parser_options.to_dict())
    WatchedDirectory.objects.filter(site=site).update(checked=None)  # so that skipped files are retried at once
