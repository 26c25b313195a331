"""Writes a backup that all later versions must be able to restore: `python -m tests.maintenance.make_fixture`.

Run it for each release, and keep the earlier fixtures.
"""

import os
import tempfile
from contextlib import ExitStack
from datetime import date
from importlib.metadata import version
from pathlib import Path

from webmine.infra.startup import run_services

FIXTURE_DIRECTORY = Path(__file__).with_name("fixtures")


def populate_database(directory):
    """Create and return a site with imports, rules, a goal and a saved trail run, and run all of its jobs."""
    from django.contrib.auth.models import User

    from apps.analysis.results import save_run
    from apps.analysis.tasks import refresh_stale_results
    from apps.ingestion.importing import import_paths
    from apps.ingestion.tasks import set_retention_period
    from apps.jobs.execution import execute_job
    from apps.sites.models import Site
    from apps.trails.analyses import TRAILS
    from tests.sessions.synthetic_traffic import Hit, simulate_visitors, write_log
    from webmine.core.classification.rules import Rules
    from webmine.core.segments.segment import Segment

    User.objects.create_superuser("owner")
    site = Site.objects.create(name="example", rules=Rules(groups=("/docs/*",)).to_dict())
    hits = sorted(
        [*simulate_visitors(150, days=3), Hit("10.0.0.1", 9, "/gone", status=404)], key=lambda hit: hit.second
    )
    (directory / "paths.seq").write_text("/a /b /c\n/a /c\n")
    import_paths(site, [write_log(directory / "first.log", hits[:500])])
    import_paths(site, [write_log(directory / "second.log", [*hits[400:], "no request\n"]), directory / "paths.seq"])
    set_retention_period(site, "15000")
    site.goals.create(name="Cart", steps="/shop/cart")
    site.marked_dates.create(day=date(2026, 3, 2), name="New menu")
    save_run(TRAILS, site, Segment(), TRAILS.parameter_type(), "Saved")
    refresh_stale_results()
    while job := site.jobs.filter(state="queued").first():
        execute_job(job.pk)
    assert not site.jobs.exclude(state="done")
    return site


def main():
    with tempfile.TemporaryDirectory() as directory, ExitStack() as stack:
        os.environ["WEBMINE_HOME"] = directory
        os.environ.pop("DATABASE_URL", None)
        stack.enter_context(run_services())
        from django.conf import settings

        from apps.analysis.sessions import load_sessions
        from apps.jobs.registry import discover_tasks
        from apps.maintenance.backups import create_backup
        from webmine.infra.schema import migrate_database

        settings.PUSH_JOBS = False
        discover_tasks()
        migrate_database()
        site, backup = populate_database(Path(directory)), FIXTURE_DIRECTORY / f"{version('webmine')}.zip"
        FIXTURE_DIRECTORY.mkdir(exist_ok=True)
        create_backup(backup, replace=True)
        backup.with_suffix(".txt").write_text("\n".join([*load_sessions(site).format_routes(), ""]))


if __name__ == "__main__":
    main()
