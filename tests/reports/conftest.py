from datetime import date

import pytest
from django.test import Client

from webmine.core.sample.generator import generate_sample_log


@pytest.fixture(scope="package")
def shop_log_file(tmp_path_factory):
    """The sample shop from Sunday 15 February to Saturday 28 February 2026."""
    day_prefixes = tuple(f"[{day}/Feb/" for day in range(15, 29))
    lines = generate_sample_log(date(2026, 2, 28)).splitlines(keepends=True)
    path = tmp_path_factory.mktemp("shop") / "access.log"
    path.write_text("".join(line for line in lines if any(day in line for day in day_prefixes)))
    return path


@pytest.fixture
def shop(site, shop_log_file):
    from apps.ingestion.importing import import_paths

    import_paths(site, [shop_log_file])
    site.refresh_from_db()
    site.goals.create(name="Purchase", steps="/cart > (post) /checkout")
    return site


@pytest.fixture
def api_client(admin_user):
    """A factory of clients that have a new token with `fields` and no login session."""
    from apps.api.models import Token

    def create_client(**fields):
        secret = Token.create_with_secret(user=admin_user, name="script", **fields)
        return Client(headers={"Authorization": f"Bearer {secret}"}, enforce_csrf_checks=True)

    return create_client
