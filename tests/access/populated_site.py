"""A site with one object of each kind that a URL can refer to, and the URL of each view."""

from datetime import date
from functools import cache
from urllib.parse import urlencode

from apps.accounts.models import Invitation
from apps.analysis.profiles import ProfileRun, require_profile_result
from apps.analysis.results import save_run
from apps.analysis.sessions import load_sessions
from apps.analysis.tables import get_tables
from apps.analysis.tasks import compute_pinned_result
from apps.api.models import Token
from apps.dashboard.bots import compute_agent_ids, load_visitors
from apps.ingestion.importing import import_paths
from apps.ingestion.quality import DISMISSAL_KEY_LENGTH
from apps.jobs.dispatch import run_inline
from apps.reports.archive import is_goal_table
from apps.sites.models import Role, ShareLink
from apps.trails.analyses import TRAILS
from tests.access.url_permissions import fill_route, iterate_routes
from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.classification.visitor_lists import format_visitor_id
from webmine.core.sample.generator import generate_sample_log
from webmine.core.segments.segment import Segment
from webmine.core.sessions.queries import add_route_column, build_session_rows
from webmine.core.trails.parameters import TrailParameters

LAST_DAY = date(2026, 2, 28)


@cache
def get_recent_shop_lines(day_count):
    day_prefixes = tuple(f"[{LAST_DAY.day - offset}/Feb/" for offset in range(day_count))
    return [
        line
        for line in generate_sample_log(LAST_DAY).splitlines(keepends=True)
        if any(day in line for day in day_prefixes)
    ]


def populate_site(site, paths, owner, member, label="one"):
    """Import `paths` into `site` and return the URLs by view name. `label` is the name of every named object."""
    log_import = import_paths(site, paths)
    site.refresh_from_db()
    session = _find_long_session(site)
    first_page, second_page = session["pages"][:2]
    goal = site.goals.create(name=label, steps=f"{first_page}{ROUTE_SEPARATOR}{second_page}")
    profile_run = require_profile_result(site)
    profile = ProfileRun(profile_run).snapshots[0].profile
    site.profiles.filter(pk=profile.pk).update(name=label)
    trail_run = save_run(TRAILS, site, Segment(), TrailParameters(), label)
    run_inline(compute_pinned_result, site, result_id=trail_run.pk)
    link_fields = {"site": site, "creator": owner, "name": label}
    Token.create_with_secret(user=owner, site=site, name=label)
    objects = {
        "goals": goal,
        "trails": trail_run,
        "profiles": profile_run,
        "findings": site.marked_dates.create(day=site.last_day.replace(day=site.last_day.day - 1), name=label),
        "imports": log_import,
        "imports:file": log_import.files.first(),
        "tokens": owner.tokens.first(),
        "web": log_import.job or site.jobs.first(),
        "accounts": site.memberships.create(user=member, role=Role.VIEWER),
    }
    view_arguments = {
        "accounts:invitation": {"secret": Invitation.create_with_secret(role=Role.VIEWER, **link_fields)},
        "accounts:shared": {"secret": ShareLink.create_with_secret(shares_sessions=True, **link_fields)},
        "rules:dismiss": {"key": "0" * DISMISSAL_KEY_LENGTH},
        "sites:session": {"key": session["number"]},
        "profiles:session": {"number": session["number"]},
    }
    objects |= {"accounts:uninvite": site.invitations.get(), "accounts:unshare": site.sharelinks.get()}
    objects["accounts:session_sharing"] = objects["accounts:unshare"]
    declared_agents = load_visitors(site).filter("declared")["agent"]
    queries = {
        "trails:trail": {"trail": goal.steps},
        "trails:flow": {"origin": first_page},
        "trails:compare": {"first": trail_run.pk, "second": trail_run.pk},
        "traffic:page": {"page": first_page},
        "rules:requests": {"agent": format_visitor_id(compute_agent_ids(declared_agents).item(0, 0))},
        "goals:funnel": {"steps": goal.steps},
        **{f"api:table-{name}": {"goal": label} for name, table in get_tables().items() if is_goal_table(table)},
    }
    default_arguments = {"site_id": site.pk, "import_id": log_import.pk, "number": profile.number, "token": "used"}
    default_arguments |= {"name": "pages", "dimension": "sources", "key": "00", "index": 0, "offset": 0}
    urls = {}
    for name, route in iterate_routes():
        instance = objects.get(name) or objects.get(name.partition(":")[0])
        path = fill_route(route, {**default_arguments, "pk": instance and instance.pk, **view_arguments.get(name, {})})
        urls[name] = f"{path}?{urlencode(queries[name])}" if name in queries else path
    return urls


def _find_long_session(site):
    sessions = load_sessions(site)
    for row in add_route_column(sessions, build_session_rows(sessions).head(200)).iter_rows(named=True):
        pages = row["pages"].split(ROUTE_SEPARATOR) if isinstance(row["pages"], str) else row["pages"]
        if len(set(pages)) > 3 and "/" not in pages[:2]:
            return {"pages": pages, "number": build_session_rows(sessions).filter(start=row["start"])["number"][0]}
    raise AssertionError("none of the first 200 sessions has more than 3 distinct pages")
