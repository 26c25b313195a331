"""A site's sessions and line counts depend only on its requests and rules, not on the order of imports and changes."""

import itertools
import random
from collections import Counter
from datetime import UTC, datetime

import polars as pl
import pytest
from django.db.models.expressions import RawSQL

from apps.analysis.sessions import load_sessions
from apps.ingestion import rebuild
from apps.ingestion.importing import import_paths
from apps.ingestion.tasks import apply_rules, undo_import
from apps.jobs.dispatch import run_inline
from apps.sites.models import Site
from apps.storage import loading, requests
from tests.sessions.synthetic_traffic import (
    DAY,
    GOOGLEBOT,
    PAGES,
    SITE,
    Hit,
    make_address,
    sessionize_hits,
    shift_hits,
    simulate_visit,
    simulate_visitors,
    write_log,
)
from webmine.core.base import limits
from webmine.core.base.blocks import pack_blocks, unpack_blocks
from webmine.core.base.outcomes import Outcome, Reason
from webmine.core.classification import shards
from webmine.core.classification.request_attributes import describe_requests
from webmine.core.classification.rules import Rules
from webmine.core.logs.requests import REQUEST_SCHEMA

pytestmark = pytest.mark.django_db
parametrize_seeds = pytest.mark.parametrize("seed", range(3))
DAYS = [0, 1, 2, 29, 31, 32, 33, 70]  # some just inside the labelling window of others, some just outside it


def generate_hits(seed):
    """Return hits with returning visitors, bots labelled by other days, embedded images and sessions over midnight."""
    rng, hits = random.Random(seed), []
    for day in DAYS:
        day_hits = simulate_visitors(
            8, seed=seed * 100 + day, first_address=rng.randrange(12), assets=lambda _: rng.random() < 0.8
        )
        day_hits += [
            Hit(hit.client, hit.second, f"/thumb/{n}", hit.referrer)
            for hit in day_hits[:6]
            if ".css" in hit.url
            for n in (1, 2)
        ]
        day_hits += simulate_visit(make_address(50), DAY - 40, rng.sample(PAGES, 3), assets=rng.random() < 0.3)
        for number in rng.sample(range(60, 66), 4):
            url, agent = rng.choice(["/", "/", "/robots.txt", "/wp-admin/"]), rng.choice([Hit.agent] * 3 + [GOOGLEBOT])
            day_hits.append(Hit(make_address(number), rng.randrange(DAY), url, agent=agent))
        day_hits += [
            Hit(day_hits[0].client, day_hits[0].second + 3, url, SITE + "/", status=code)
            for url, code in [("/a.pdf", 200), ("/x", 404)]
        ]
        hits += shift_hits(day_hits, day * DAY)
    return sorted(set(hits), key=lambda hit: (hit.second, str(hit)))


def split_hits(hits, seed):
    """Return overlapping subsets that cover `hits`, in random order."""
    rng = random.Random(seed)
    boundaries = [0, *sorted(rng.sample(range(len(hits)), 3)), len(hits)]
    parts = [hits[max(0, start - rng.choice([0, 30])) : end] for start, end in itertools.pairwise(boundaries)]
    parts.append(rng.sample(hits, 40))
    return rng.sample(parts, len(parts))


@pytest.fixture
def site_factory(tmp_path):
    def import_parts(*parts, rules=None):
        site = Site.objects.create(name=f"site {Site.objects.count()}", key=b"key", rules=(rules or Rules()).to_dict())
        return site, [import_paths(site, [write_log(tmp_path / "access.log", part)]) for part in parts]

    return import_parts


def dump_sessions(sessions):
    arrays = (sessions.dwell_seconds.tolist(), sessions.clicked_mask.tolist(), sessions.page_names.to_list())
    return (
        sessions.format_routes().to_list(),
        arrays,
        sessions.attributes.rows(),
        sessions.actions.rows(),
        sessions.failures.sort("*").rows(),
    )


def dump_site(site):
    site.refresh_from_db()
    reasons = sum((log_import.line_counts.by_reason for log_import in site.imports.all()), Counter())
    del reasons[Reason.DUPLICATE.name]
    return (
        dump_sessions(load_sessions(site)),
        reasons,
        (site.session_count, site.page_count, site.first_day, site.last_day),
        [row | {"site_id": None} for row in site.sessions.order_by("id").values()],
    )


@parametrize_seeds
def test_overlapping_imports_in_any_order_equal_one_import(site_factory, seed):
    hits = generate_hits(seed)
    parts = split_hits(hits, seed)
    site, imports = site_factory(*parts)
    assert dump_site(site) == dump_site(site_factory(hits)[0])
    for log_import, part in zip(imports, parts, strict=True):
        log_import.refresh_from_db()
        assert sum(log_import.get_summary()[outcome] for outcome in Outcome) == log_import.line_count == len(part)


@parametrize_seeds
def test_few_lines_added_to_a_day_equal_one_import(site_factory, seed):
    """The added lines start, extend, split and relabel sessions, and some repeat stored lines."""
    rng, hits = random.Random(seed), [hit for hit in generate_hits(seed) if hit.second < 2 * DAY]
    rng.shuffle(hits)
    parts = [hits[30:], hits[:10], hits[8:20], hits[20:33]]
    assert dump_site(site_factory(*parts)[0]) == dump_site(site_factory(hits)[0])


def test_added_lines_rewrite_only_the_rows_of_their_sessions(site_factory, tmp_path):
    hits = simulate_visitors(10)
    late_visit = simulate_visit(make_address(50), DAY - 600, PAGES[:2])
    site, _ = site_factory(hits)
    row_locations = site.sessions.annotate(location=RawSQL("ctid::text", [])).values_list("id", "location")
    old_locations = set(row_locations.all())
    import_paths(site, [write_log(tmp_path / "late.log", late_visit)])
    assert old_locations < set(row_locations.all())
    assert row_locations.count() == len(old_locations) + 1


@parametrize_seeds
def test_small_batches_equal_one_pass_in_memory(site_factory, seed, monkeypatch):
    monkeypatch.setattr(requests, "SUBTASK_REQUESTS", 70)
    monkeypatch.setattr(requests, "BATCH_REQUESTS", 400)
    monkeypatch.setattr(rebuild, "LABELLING_REQUESTS", 300)
    monkeypatch.setattr(loading, "MAX_PARTITION_SESSIONS", 1)
    hits = generate_hits(seed)
    expected = sessionize_hits(hits)
    assert expected.site_settings.embedded
    assert dump_site(site_factory(hits)[0])[:2] == (
        dump_sessions(expected.sessions),
        dict(expected.requests["reason"].value_counts().rows()),
    )


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNSHARDED_DAY_REQUESTS", 100)
    monkeypatch.setattr(requests, "SUBTASK_REQUESTS", 100)
    monkeypatch.setattr(shards, "SHARD_REQUESTS", 100)
    monkeypatch.setattr(shards, "MAX_AGENT_REQUESTS", 100)


def test_sharded_day_equals_one_pass_in_memory(site_factory, small_shards):
    hits = simulate_visitors(60) + [Hit(make_address(99), second, "/", agent=GOOGLEBOT) for second in range(9)]
    assert len(hits) > 2 * shards.SHARD_REQUESTS
    expected = sessionize_hits(hits)
    site, _ = site_factory(hits[150:], hits[:160])
    assert dump_site(site)[:2] == (
        dump_sessions(expected.sessions),
        dict(expected.requests["reason"].value_counts().rows()),
    )


@pytest.mark.parametrize("identity", ["address", "cookie"])
def test_shards_divide_no_visitor_and_no_small_agent(small_shards, identity):
    rng, rules = random.Random(0), Rules(visitor=identity)
    rows = [
        {
            "time": datetime.fromtimestamp(second, UTC),
            "address": rng.randrange(1, 40),
            "agent": rng.choice([None, "", "large", "large", "large", "small 1", "small 2"]),
            "cookie": rng.choice([None, None, None, rng.randrange(100, 130)]),
            "url": "/",
        }
        for second in range(500)
    ]
    day_requests = pl.DataFrame(rows, REQUEST_SCHEMA)

    def describe_shards(frame):
        shard_blocks = shards.iter_shards(pack_blocks(frame.iter_slices(170)), rules)
        frames = [unpack_blocks(blocks, REQUEST_SCHEMA) for blocks in shard_blocks]
        return [describe_requests(requests.add_day_column(shard), rules, b"key") for shard in frames]

    actual = describe_shards(day_requests)
    expected = describe_requests(requests.add_day_column(day_requests), rules, b"key")
    assert pl.concat(actual).sort("time")["visitor"].equals(expected.sort("time")["visitor"])
    assert sum(shard["visitor"].n_unique() for shard in actual) == expected["visitor"].n_unique()
    assert sum("large" in shard["agent"] for shard in actual) > 1
    if identity == "address":
        assert sum("small 1" in shard["agent"] for shard in actual) == 1
    reversed_shards = describe_shards(day_requests.reverse())
    assert {frozenset(shard["time"]) for shard in reversed_shards} == {frozenset(shard["time"]) for shard in actual}


def test_repeated_import_changes_nothing(site_factory):
    hits = generate_hits(0) + generate_hits(0)[:5]
    site, (_, repeated_import) = site_factory(hits, hits)
    assert (repeated_import.get_summary()["duplicates"], site.data_version) == (len(hits), 1)
    assert dump_site(site) == dump_site(site_factory(hits)[0])


def test_equal_lines_in_one_file_are_separate_requests(site_factory):
    hit = Hit("10.0.0.1", 0, "/a.css")
    site, imports = site_factory([hit] * 2, [hit] * 3, [hit])
    assert [log_import.get_summary()["assets"] for log_import in imports] == [2, 1, 0]
    run_inline(undo_import, site, pk=imports[1].pk)
    assert dump_site(site)[1] == {"ASSET": 2}


@parametrize_seeds
def test_undo_equals_never_having_imported(site_factory, seed):
    parts = split_hits(generate_hits(seed), seed)
    site, imports = site_factory(*parts)
    undone_indices = random.Random(seed).sample(range(len(parts)), 2)
    for index in undone_indices:
        run_inline(undo_import, site, pk=imports[index].pk)
    reference_site, reference_imports = site_factory(
        *(part for index, part in enumerate(parts) if index not in undone_indices)
    )
    assert dump_site(site) == dump_site(reference_site)
    assert [log_import.reasons for log_import in site.imports.all()] == [
        log_import.reasons for log_import in reference_site.imports.all()
    ]
    for log_import in reference_imports:
        run_inline(undo_import, reference_site, pk=log_import.pk)
    reference_site.refresh_from_db()
    assert (
        len(load_sessions(reference_site))
        == reference_site.session_count
        == reference_site.page_count
        == reference_site.days.count()
        == 0
    )


@pytest.mark.parametrize(
    "rules",
    [
        Rules(idle_minutes=1, merge_reloads=False),
        Rules(groups=("/docs/*",)),
        Rules(by_behaviour=False, not_pages=("/about",), excluded_addresses=(make_address(3),)),
    ],
)
def test_changing_rules_equals_importing_with_them(site_factory, rules):
    hits = generate_hits(1)
    site, _ = site_factory(hits)
    initial_state = dump_site(site)
    run_inline(apply_rules, site, rules=rules.to_dict(), change="")
    assert initial_state != dump_site(site) == dump_site(site_factory(hits, rules=rules)[0])
