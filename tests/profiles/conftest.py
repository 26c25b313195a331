"""Fixtures for the profile tests."""

from itertools import count

import pytest

from tests.profiles.synthetic_site import write_log


@pytest.fixture
def visit_importer(site, tmp_path):
    """A function that imports a list of visits into `site` and returns the `Import`."""
    from apps.ingestion.importing import import_paths

    file_numbers = count()

    def import_visits(visits):
        log_import = import_paths(site, [write_log(tmp_path / f"{next(file_numbers)}.log", visits)])
        site.refresh_from_db()
        return log_import

    return import_visits
