import pytest


@pytest.fixture
def add_sessions(tmp_path):
    """A function that imports `routes` into `site` as a sequence file."""
    from apps.ingestion.importing import import_paths

    def import_routes(site, routes):
        path = tmp_path / f"{site.data_version}.seq"
        path.write_text("".join(" ".join(route) + "\n" for route in routes))
        import_paths(site, [path])
        site.refresh_from_db()

    return import_routes
