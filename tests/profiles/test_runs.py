"""Profile runs on a real database: resuming, stable identities, edits and the command."""

import csv
from collections import Counter
from importlib import import_module
from io import StringIO

import pytest

from apps.analysis.analyses import PROFILES
from apps.analysis.assignments import load_assignments
from apps.analysis.models import ProfileStream
from apps.analysis.profiles import get_profile_names
from apps.analysis.results import find_result, save_run
from apps.analysis.sessions import load_sessions
from apps.ingestion.tasks import apply_rules, undo_import
from apps.jobs.dispatch import run_inline
from apps.profiles import services
from apps.storage.loading import Snapshot
from tests.profiles.synthetic_site import generate_visits, get_planted_route
from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.classification.rules import Rules
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.segments.segment import Segment


def get_identities(site):
    """Return each profile's number, name and colour, keyed by the section of its typical route."""
    site.refresh_from_db()
    assignments = load_assignments(site)
    identities = {}
    for number, profile in assignments.profiles.items():
        if route := assignments.snapshots_by_profile[number][0].route:
            identities[route[0].split("/")[1]] = number, profile.name, profile.colour
    return identities


def get_profile(site, name):
    return site.profiles.get(name=name)


def filter_profile_results(site):
    return site.results.filter(analysis=PROFILES.name)


def parse_csv_output(process):
    assert process.returncode == 0, process.stderr
    return list(csv.DictReader(StringIO(process.stdout)))


def test_next_day_resumes_the_stream_and_a_new_profile_changes_no_identity(site, visit_importer):
    visit_importer(generate_visits(kinds=("docs", "blog", "shop")))
    load_assignments(site)
    services.rename_profile(get_profile(site, "Docs"), "Readers")
    old_identities = get_identities(site)
    visit_importer(generate_visits(900, days=[10], kinds=("help", "help", "help", "help", "blog")))

    assert get_identities(site) == old_identities | {"help": (4, "Help", 3)}
    resumed_run = load_assignments(site)
    recent_sessions = load_sessions(site, Segment.from_mapping({"since": "2026-01-09"}))
    assert resumed_run.result.metadata["presented_count"] == len(recent_sessions)
    change_points = resumed_run.find_change_points()
    assert [(point.profile, point.time.day) for point in change_points if point.kind == "emerged"] == [(4, 11)]
    assert filter_profile_results(site).count() == 1

    labels, cells = resumed_run.get_labels(load_sessions(site)), resumed_run.cells
    filter_profile_results(site).delete()
    ProfileStream.objects.all().delete()
    replayed_run = load_assignments(site)
    assert replayed_run.result.metadata["presented_count"] == site.session_count
    assert replayed_run.get_labels(load_sessions(site)).tolist() == labels.tolist() and replayed_run.cells.equals(cells)


def test_identities_survive_older_data_an_undo_and_a_rule_change(site, visit_importer):
    visit_importer(generate_visits(kinds=("docs", "blog")))
    older_visits = generate_visits(kinds=("shop", "docs"), seed=2, days=range(-10, 0))
    log_import = visit_importer(older_visits)
    load_assignments(site)
    for name in "Docs", "Shop":
        services.rename_profile(get_profile(site, name), f"My {name}")
    expected = get_identities(site)

    run_inline(undo_import, site, pk=log_import.pk)
    assert {section: expected[section] for section in ("docs", "blog")}.items() <= get_identities(site).items()
    assert set(get_profile_names(site).values()) == {"My Docs", "Blog", "My Shop", "Fits no profile"}
    visit_importer(older_visits)
    assert get_identities(site) == expected
    assert load_assignments(site).result.metadata["presented_count"] == site.session_count
    run_inline(apply_rules, site, rules=Rules(groups=("/docs/*",)).to_dict(), change="")
    assert get_identities(site) == expected
    assert "/docs/*" in load_assignments(site).snapshots_by_profile[expected["docs"][0]][0].route


@pytest.mark.parametrize("is_outdated", [True, False])
def test_generated_name_is_replaced_only_after_the_naming_changes(site, visit_importer, is_outdated):
    visit_importer(generate_visits(400, kinds=("docs", "blog")))
    load_assignments(site)
    docs, blog = get_profile(site, "Docs"), get_profile(site, "Blog")
    for profile in docs, blog:
        if is_outdated:
            del profile.signature["naming_version"]
        profile.name = f"Old {profile.name}"
        profile.save()
    services.rename_profile(blog, "Subscribers")
    visit_importer(generate_visits(50, seed=2, days=[10], kinds=("docs", "blog")))
    profiles = load_assignments(site).profiles
    assert profiles[docs.number].name == ("Docs" if is_outdated else "Old Docs")
    assert profiles[blog.number].name == "Subscribers"
    assert profiles[blog.number].generated_name == ("Blog" if is_outdated else "Old Blog")


def test_other_parameters_change_the_site_profiles_only_when_adopted(site, visit_importer):
    visit_importer(generate_visits())
    old_identities, parameters = get_identities(site), ProfileParameters(profiles=2)
    assert len(load_assignments(site, parameters).profiles) == 2
    assert get_identities(site) == old_identities
    services.adopt_parameters(site, parameters)
    visit_importer(generate_visits(100, days=[10]))
    assert len(get_identities(site)) == 2 and get_identities(site).items() <= old_identities.items()


def test_profile_filter_selects_members_and_follows_merges(site, visit_importer):
    visit_importer(generate_visits())
    sizes = dict(load_assignments(site).list_profiles().select("name", "sessions").rows())
    docs, blog, shop = (get_profile(site, name) for name in ("Docs", "Blog", "Shop"))

    def load_members(profile_number):
        return load_sessions(site, Segment(profile=str(profile_number)))

    assert len(load_members(docs.number)) == sizes["Docs"]
    assert all("/docs/" in route for route in load_members(docs.number).format_routes())
    assert len(load_members("none")) == site.session_count - sum(sizes.values())

    services.merge_profiles(docs, blog)
    services.merge_profiles(blog, shop)
    merged_size = sizes["Docs"] + sizes["Blog"] + sizes["Shop"]
    assert len(load_members(shop.number)) == len(load_members(docs.number)) == merged_size
    assert set(get_profile_names(site).values()) == {"Shop", "Help", "Fits no profile"}
    with pytest.raises(UserError, match="into itself"):
        services.merge_profiles(get_profile(site, "Shop"), get_profile(site, "Docs"))
    services.unmerge_profile(docs)
    assert len(load_members(docs.number)) == sizes["Docs"]
    with pytest.raises(UserError, match="no profile “99”"):
        load_members(99)


def test_workers_mine_after_an_import_and_retain_saved_runs(site, visit_importer, workers):
    visit_importer(generate_visits())
    saved_run = save_run(PROFILES, site, Segment(), ProfileParameters(cells=30))
    workers.wait_until_idle()
    assert len(find_result(PROFILES, site, Segment(), ProfileParameters()).metadata["profiles"]) == 4
    visit_importer(generate_visits(100, days=[10]))
    workers.wait_until_idle()
    saved_run.refresh_from_db()
    assert saved_run.is_stale and len(saved_run.metadata["profiles"]) == 4
    unpinned_runs = filter_profile_results(site).filter(is_pinned=False)
    assert [run.metadata["session_count"] for run in unpinned_runs] == [site.session_count]


def test_profiles_command(site, visit_importer, webmine):
    visit_importer(generate_visits())
    profiles = parse_csv_output(webmine("profiles", "example"))
    assignments = parse_csv_output(webmine("profiles", "example", "--assignments"))
    assert list(profiles[0])[:4] == ["profile", "name", "sessions", "route"]
    assert {row["name"]: row["route"] for row in profiles}["Docs"] == " > ".join(get_planted_route("docs"))
    session_counts = Counter(row["profile"] for row in assignments)
    assert session_counts.pop("") > 0
    assert [(row["profile"], int(row["sessions"])) for row in profiles] == session_counts.most_common()
    assert [row["pages"] for row in assignments] == load_sessions(site).format_routes().to_list()
    assert assignments[0]["start"].startswith("2026-01-01T00:") and assignments[0]["start"].endswith("Z")

    visit_importer(generate_visits(100, days=[10]))
    timeline = parse_csv_output(webmine("profiles", "example", "--timeline", "day", "--profiles", "2"))
    assert sum(int(row["sessions"]) for row in timeline) == site.session_count
    assert len(timeline) == 11 * 3

    process = webmine("profiles", "example", "--token-weight", "0.5")
    assert (process.returncode, process.stdout) == (1, "") and "Token weight must be from 0.67" in process.stderr


def test_named_profile_lasts_without_sessions_until_its_name_is_removed(site, visit_importer, admin_client):
    visit_importer(generate_visits(400, kinds=("docs",)))
    log_import = visit_importer(generate_visits(400, seed=2, days=[10], kinds=("shop", "blog")))
    load_assignments(site)
    shop, blog = get_profile(site, "Shop"), get_profile(site, "Blog")
    services.rename_profile(shop, "Buyers")
    run_inline(undo_import, site, pk=log_import.pk)
    visit_importer(generate_visits(400, seed=3, days=[11], kinds=("help", "jobs", "news")))

    rows = load_assignments(site).build_profile_table(Segment())
    assert rows.filter(name="Buyers").select("profile", "colour", "sessions").rows() == [(shop.number, shop.colour, 0)]
    assert rows["colour"].n_unique() == len(rows) == 5
    assert get_profile_names(site)[str(shop.number)] == "Buyers"
    for number in shop.number, blog.number:
        for path in f"profiles/{number}/", f"sessions/?profile={number}", "profiles/", "profiles/sessions/0/":
            assert admin_client.get(f"/sites/{site.pk}/{path}").status_code == 200

    admin_client.post(f"/sites/{site.pk}/profiles/{shop.number}/edit/", {"action": "unname"})
    assert shop.number not in load_assignments(site).profiles
    visit_importer(generate_visits(400, seed=2, days=[10], kinds=("shop", "blog")))
    rows = load_assignments(site).build_profile_table(Segment())
    assert rows["colour"].n_unique() == rows["name"].n_unique() == len(rows) == 6
    assert rows.filter(profile=shop.number)["name"].item() == "Shop"


def test_name_given_in_a_trial_run_applies_only_once_it_is_adopted(site, visit_importer, admin_client):
    visit_importer(generate_visits(400))
    load_assignments(site)
    docs, trial_run = get_profile(site, "Docs"), load_assignments(site, ProfileParameters(cells=30)).result
    url = f"/sites/{site.pk}/profiles/"
    edit_url = f"{url}{docs.number}/edit/?run={trial_run.pk}"
    assert "Trial name" in admin_client.post(edit_url, {"action": "rename", "name": "Trial name"}, follow=True).text
    assert admin_client.post(edit_url, {"action": "hide"}).status_code == 400
    assert get_profile_names(site)[str(docs.number)] == "Docs"
    admin_client.post(f"{url}runs/{trial_run.pk}/", {"action": "adopt"})
    assert load_assignments(site).profiles[docs.number].name == "Trial name"


def test_large_site_is_mined_from_a_sample_and_reads_only_changed_partitions(site, visit_importer, monkeypatch):
    monkeypatch.setattr(limits, "MAX_MINED_SESSIONS", 500)
    visit_importer(generate_visits(days=range(70)))
    assert 300 < load_assignments(site).result.metadata["sample_size"] < 500
    visit_importer(generate_visits(100, seed=2, days=[70]))
    loaded_names, load_partition = set(), Snapshot.load_partition
    monkeypatch.setattr(
        Snapshot, "load_partition", lambda self, name: loaded_names.add(name) or load_partition(self, name)
    )
    assignments, last_days = load_assignments(site), Segment.from_mapping({"since": "2026-03-05"})
    recent_labels = assignments.get_labels(load_sessions(site, last_days))
    assert len(loaded_names) == 1

    sessions = load_sessions(site)
    labels, routes = assignments.get_labels(sessions), sessions.format_routes()
    assert labels[-len(recent_labels) :].tolist() == recent_labels.tolist()
    assert set(labels[routes == " > ".join(get_planted_route("docs"))]) == {get_profile(site, "Docs").number}
    assert assignments.get_labels(load_sessions(site, Segment(by="section"))).tolist() == labels.tolist()


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        *((name, True) for name in ("Liftoff and Cdt main", "Countdown, from Home page", "Liftoff only", "Profile 3")),
        *((name, False) for name in ("Launch fans", "Cdt", "Liftoff and friends")),
    ],
)
def test_migration_recognizes_generated_names(name, expected):
    migration = import_module("apps.analysis.migrations.0004_named_profiles")
    steps = [" > /shuttle/countdown/liftoff.html", "/ > /htbin/cdt_main.pl"]
    assert bool(migration.is_generated_name(name, steps)) == expected
