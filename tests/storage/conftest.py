"""Fixtures for the tests of storage."""

import pytest


@pytest.fixture
def import_lines(site, tmp_path):
    from apps.ingestion.importing import import_paths

    def run_import(lines, suffix="log"):
        path = tmp_path / f"{site.imports.count()}.{suffix}"
        path.write_text("".join(lines))
        log_import = import_paths(site, [path])
        site.refresh_from_db()
        return log_import

    return run_import
