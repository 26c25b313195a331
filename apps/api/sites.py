"""The API operations on sites and their imports."""

import json
import secrets
from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest
from ninja import Router, Status
from ninja.errors import HttpError

from apps.api.authentication import get_owned_site, get_token, get_token_site
from apps.api.schemas import ERROR_RESPONSES, ImportResponse, SiteResponse
from apps.ingestion.importing import enqueue_import
from apps.ingestion.models import Import
from apps.ingestion.uploads import Upload
from apps.jobs.models import Job
from apps.sites.models import Site
from webmine.core.base.errors import UserError

MAX_LISTED_IMPORTS = 100
INVALID_BODY_MESSAGE = (
    "Send the file itself as the body, with its Content-Length, as `curl -X POST -T access.log` does."
)
FILE_REQUEST_BODY = {
    "required": True,
    "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
}

router = Router(tags=["sites"])


@router.get("/sites", response={200: list[SiteResponse], **ERROR_RESPONSES}, operation_id="list_sites")
def list_sites(request: HttpRequest) -> QuerySet[Site]:
    """The sites that this token can read."""
    return get_token(request).get_sites()


@router.get("/sites/{int:site_id}", response={200: SiteResponse, **ERROR_RESPONSES}, operation_id="get_site")
def get_site(request: HttpRequest, site_id: int) -> Site:
    return get_token_site(request, site_id)


@router.get(
    "/sites/{int:site_id}/imports", response={200: list[ImportResponse], **ERROR_RESPONSES}, operation_id="list_imports"
)
def list_imports(request: HttpRequest, site_id: int) -> list[dict[str, Any]]:
    """The latest 100 imports, newest first."""
    imports = get_owned_site(request, site_id).imports.select_related("job")[:MAX_LISTED_IMPORTS]
    return [_serialize_import(log_import) for log_import in imports]


@router.post(
    "/sites/{int:site_id}/imports",
    response={202: ImportResponse, **ERROR_RESPONSES},
    operation_id="upload_log",
    openapi_extra={"requestBody": FILE_REQUEST_BODY},
)
def upload_log(request: HttpRequest, site_id: int, name: str = "upload") -> Status[dict[str, Any]]:
    """Import a log or an archive of logs. `name` is the file name. Poll the import until it is done or failed."""
    site, size = get_token_site(request, site_id, for_upload=True), int(request.headers.get("Content-Length") or 0)
    if not size or request.content_type == "multipart/form-data":
        raise UserError(INVALID_BODY_MESSAGE)
    upload = Upload.begin(secrets.token_hex(), json.dumps([[name, size, 0]]).encode())
    try:
        if upload.write_chunk(0, 0, request, size) < size:
            raise UserError("The body ended before its Content-Length. Send the file again.")
        return Status(202, _serialize_import(enqueue_import(site, *upload.finish())))
    finally:
        upload.cancel()  # logs contain IP addresses, and an API upload cannot be resumed


@router.get(
    "/sites/{int:site_id}/imports/{int:import_id}",
    response={200: ImportResponse, **ERROR_RESPONSES},
    operation_id="get_import",
)
def get_import(request: HttpRequest, site_id: int, import_id: int) -> dict[str, Any]:
    log_import = get_owned_site(request, site_id).imports.select_related("job").filter(pk=import_id).first()
    if log_import is None:
        raise HttpError(404, f"This site has no import {import_id}.")
    return _serialize_import(log_import)


def _serialize_import(log_import: Import) -> dict[str, Any]:
    fields = {"id": log_import.pk, "created": log_import.created}
    if log_import.stored:
        # The site may have been loaded before the import finished.
        log_import.site.refresh_from_db(fields=["session_count", "page_count"])
        return fields | {"state": Job.State.DONE, "progress": 1, "error": "", "counts": log_import.get_summary()}
    job = log_import.job or Job(state=Job.State.FAILED)
    return fields | {"state": job.state, "progress": job.progress, "error": job.error, "counts": None}
