"""Excluded address ranges and the retention period: what they leave out, and what the owner is told."""

from datetime import timedelta

from django.utils import timezone

from apps.ingestion.importing import import_paths
from apps.ingestion.models import Retention
from apps.ingestion.tasks import apply_rules
from apps.jobs.dispatch import run_inline
from apps.sites.models import Site
from apps.ui.templatetags.formatting import format_day
from tests.sessions.synthetic_traffic import DAY, START, simulate_visit, write_log
from webmine.core.classification.rules import Rules

RANGES = "10.0.1.0/24", "10.0.2.0/24"


def test_removing_a_range_restores_its_requests(site, tmp_path):
    def set_ranges(*ranges):
        run_inline(apply_rules, site, rules=Rules(excluded_addresses=ranges).to_dict(), change="")
        return Site.objects.get().session_count

    path = write_log(tmp_path / "a.log", [hit for n in (1, 2, 3) for hit in simulate_visit(f"10.0.{n}.5", n, ["/"])])
    set_ranges(*RANGES)
    assert import_paths(site, [path]).get_summary()["sessions"] == 1
    set_ranges(RANGES[1])
    assert import_paths(site, [path]).get_summary()["sessions"] == 2
    assert set_ranges() == 3
    assert set_ranges("192.0.2.0/24") == 3


def test_retention_names_its_date_and_what_it_deletes_or_leaves_out(site, tmp_path, admin_client):
    old_hits = simulate_visit("10.0.0.1", 0, ["/", "/about"])
    import_paths(site, [write_log(tmp_path / "a.log", old_hits + simulate_visit("10.0.0.2", 2 * DAY, ["/"]))])
    first_day = START.date() + timedelta(days=1)
    days = (timezone.now().date() - first_day).days
    page = admin_client.get(f"/sites/{site.pk}/settings/retention/", {"days": days}).text
    assert f"before {format_day(first_day)} is deleted now, permanently: 4 requests on 1 day, and 1 of the" in page
    assert not Retention.objects.exists()

    Retention.objects.create(site=site, days=days)
    page = admin_client.get(import_paths(site, [write_log(tmp_path / "b.log", old_hits)]).get_absolute_url()).text
    assert "4 lines older than the retention period were left out" in page
    assert "No line was a page view" not in page
