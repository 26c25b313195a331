"""Validation of the names of sites, links and tokens."""

from apps.sites.models import MAX_NAME_LENGTH
from webmine.core.base.errors import UserError


def clean_name(text: str, object_type: str = "site") -> str:
    """Return `text` stripped, or raise a `UserError` that names `object_type`."""
    name = text.strip()
    if not 0 < len(name) <= MAX_NAME_LENGTH or not name.isprintable():
        raise UserError(f"A {object_type}'s name must be 1 to {MAX_NAME_LENGTH} characters on one line.", field="name")
    return name


def build_duplicate_name_error(name: str) -> UserError:
    return UserError(f"There is already a site named “{name}”. Choose another name.", field="name")
