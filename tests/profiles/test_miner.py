"""The mining pipeline: clustering, naming, statistics and matching across runs."""

import random
import zlib
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.cluster.hierarchy import linkage
from sklearn.metrics import adjusted_rand_score

from tests.profiles.synthetic_site import NOISE, SECTIONS, build_sessions, generate_visits, get_kinds, get_planted_route
from webmine.core.profiles import classifier, clustering
from webmine.core.profiles.behaviour import describe_behaviour
from webmine.core.profiles.classifier import Classifier
from webmine.core.profiles.clustering import _find_session_sections, compute_best_jaccard, iterate_linkage
from webmine.core.profiles.identity import KnownProfile
from webmine.core.profiles.labels import UNASSIGNED
from webmine.core.profiles.miner import mine_profiles
from webmine.core.profiles.naming import generate_names
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.sampling import compute_sampling_interval, sample_by_id
from webmine.core.profiles.statistics import compute_breakdowns, compute_profile_totals, find_distinctive_pages
from webmine.core.sessions.dataset import Sessions

DEFAULTS = ProfileParameters()
URL_STYLES = {  # functions that rename a page; the length of each key is its test's seed
    "subdirs": str,
    "flat": lambda page: "/" + page[1:].replace("/", "-"),
    "numbered": lambda page: str(zlib.crc32(page.encode())),
    "one prefix": "/sites/main/en{}".format,
}


def score_labels(visits, labels):
    """Return the adjusted Rand index over planted visits of three or more pages, and the share of noise unassigned."""
    kinds = get_kinds(visits)
    mask = (kinds != NOISE) & np.array([len(visit.pages) >= 3 for visit in visits])
    return adjusted_rand_score(kinds[mask], labels[mask]), (labels[kinds == NOISE] == UNASSIGNED).mean()


@pytest.mark.parametrize("url_style", URL_STYLES)
@pytest.mark.parametrize("kinds", [SECTIONS, ("docs", "docs-backwards", "shop"), ("docs",)])
def test_planted_profiles_are_recovered_and_noise_is_unassigned(kinds, url_style):
    visits = generate_visits(kinds=kinds, seed=len(url_style))
    result = mine_profiles(build_sessions(visits, URL_STYLES[url_style]), DEFAULTS)
    rand_index, noise_recall = score_labels(visits, result.labels)
    assert len(result.profiles) == len(kinds)
    assert rand_index >= 0.95 and noise_recall >= 0.9
    expected_counts = sorted(np.bincount(result.labels + 1)[1:], reverse=True)
    assert [profile.session_count for profile in result.profiles] == expected_counts


@pytest.mark.parametrize("url_style", ["subdirs", "one prefix"])
def test_profiles_have_planted_routes_and_section_names(url_style):
    rename_page = URL_STYLES[url_style]
    result = mine_profiles(build_sessions(generate_visits(), rename_page), DEFAULTS)
    expected = {kind.capitalize(): list(map(rename_page, get_planted_route(kind))) for kind in SECTIONS}
    assert {profile.names[0]: profile.route for profile in result.profiles} == expected


def test_profiles_are_recovered_without_reassignment():
    visits = generate_visits()
    result = mine_profiles(build_sessions(visits), ProfileParameters(rounds=0))
    rand_index, noise_recall = score_labels(visits, result.labels)
    assert rand_index >= 0.95 and noise_recall >= 0.9


def test_profiles_parameter_limits_the_profile_count():
    assert len(mine_profiles(build_sessions(generate_visits()), ProfileParameters(profiles=2)).profiles) == 2


def test_single_page_sessions_form_profiles():
    sessions = Sessions.from_routes([["/recipes/plum-jam"]] * 30 + [["/recipes/bread"]] * 20 + [["/recipes/x"]])
    profiles = mine_profiles(sessions, DEFAULTS).profiles
    assert [(profile.names[0], profile.session_count) for profile in profiles] == [("Plum jam", 30), ("Bread", 20)]


def test_profile_below_min_visitors_is_dropped():
    sessions = Sessions.from_routes([["/a", "/b"]] * 40 + [["/c", "/d"]] * 40)
    visitors = pl.Series("visitor", [*range(40), *[1, 2] * 20], pl.UInt64)
    sessions.attributes.replace_column(sessions.attributes.get_column_index("visitor"), visitors)
    assert [profile.route for profile in mine_profiles(sessions, DEFAULTS).profiles] == [["/a", "/b"]]


@pytest.mark.parametrize("routes", [[], [["/"]], [["/", "/a"]], [[f"/{n}", f"/x{n}"] for n in range(300)]])
def test_sessions_without_a_pattern_are_unassigned(routes):
    result = mine_profiles(Sessions.from_routes(routes), DEFAULTS)
    assert result.profiles == []
    assert result.labels.tolist() == [UNASSIGNED] * len(routes)


def test_weighted_linkage_equals_scipy_on_repeated_points():
    rng = np.random.default_rng(1)
    points, weights = rng.random((25, 3)), rng.integers(1, 4, 25)
    affinities = -np.linalg.norm(points[:, None] - points, axis=2)
    expected_heights = linkage(np.repeat(points, weights, axis=0), "average")[-24:, 2]
    assert [-affinity for _, affinity in iterate_linkage(affinities, weights)][:-1] == pytest.approx(expected_heights)


@pytest.mark.parametrize(
    ("pages", "expected"),
    [
        (["/shop/shoes/red.html", "/shop/shoes/blue.html"], "Shop Shoes"),
        (["/2015/03/apache-spark-guide/", "/2016/01/running-apache-spark/"], "Apache Spark readers"),
        (["/ksc.html"], "Main landing page (/ksc.html)"),
        (["/elv/delta.htm", "/elv/atlas.htm"], "Visitors to /elv/"),
        (["/htbin/wais.pl"], "Users of /htbin/wais.pl"),
        (["/pads/lc39a.html"], "Visitors to /pads/lc39a.html"),
        (["/page/2/"], "Visitors to /page/2/"),
        (["/faq"], "FAQ"),
        (["/2013/05/how-to-prune-roses/"], "Readers of “How to prune roses”"),
        (["/laws/303/show"], "Laws 303"),
        (["/pricing", "/sign_up.php"], "Pricing and Sign up"),
        (["/index.html"], "Home page"),
        (["/product/*"], "Product *"),
        (["17", "4"], "Page 17 and Page 4"),
        (["/2016/02/first-post/", "/2016/02/café/"], "First post and Café"),
    ],
)
def test_generated_names(pages, expected):
    assert generate_names(pl.DataFrame({"page": pages, "score": 1.0}), pages, 0, "/ksc.html")[0] == expected


def test_session_belongs_to_the_section_with_most_of_its_views():
    routes = [["/news/a"], ["/", "/news/b", "/"], ["/news/a", "/jobs", "/news/b"], ["/news/a", "/jobs"], ["/"]]
    sections = _find_session_sections(Sessions.from_routes(routes)).tolist()
    assert sections[0] != UNASSIGNED and sections == [sections[0]] * 3 + [UNASSIGNED] * 2


def test_statistics_count_sessions_not_views():
    routes = [["/", "/a", "/a"], ["/", "/a"], ["/b"], ["/", "/b"]]
    sessions, labels = Sessions.from_routes(routes, [[10, 20], [10], [], [5]], [1, 2, 3, 4]), np.array([0, 0, 1, 1])
    totals = compute_profile_totals(sessions, labels).sort("profile")
    assert totals.rows() == [(0, 2, 0.5, 2, 2.5, 20, 0), (1, 2, 0.5, 2, 1.5, 5, 0.5)]
    pages = find_distinctive_pages(sessions, labels).filter(profile=0)
    assert pages.select("page", "sessions", "share", "elsewhere").rows() == [("/a", 2, 1, 0), ("/", 2, 1, 0.5)]
    assert compute_breakdowns(sessions)["landing"].rows() == [("/", 3, 0.75), ("/b", 1, 0.25)]


def match_profiles(old_sessions, new_sessions):
    """Mine both, and map each matched new profile to the old one. A profile is identified by its last page."""
    old = mine_profiles(old_sessions, DEFAULTS).profiles
    known_profiles = [KnownProfile(key, profile.signature) for key, profile in enumerate(old)]
    new = mine_profiles(new_sessions, DEFAULTS, known_profiles=known_profiles).profiles
    return {profile.route[-1]: old[profile.key].route[-1] for profile in new if profile.key is not None}


def test_profiles_match_across_periods_and_reversed_routes_do_not():
    old_visits = generate_visits(kinds=("docs", "docs-backwards", "shop"))
    new_visits = generate_visits(seed=2, days=range(20, 30), kinds=("docs", "docs-backwards", "shop-backwards", "blog"))
    expected = {"/docs/more": "/docs/more", "/docs/": "/docs/"}
    assert match_profiles(build_sessions(old_visits), build_sessions(new_visits)) == expected


def test_profiles_match_after_every_page_is_renamed():
    visits = generate_visits()
    expected = {f"/{kind.upper()}/MORE": f"/{kind}/more" for kind in SECTIONS}
    assert match_profiles(build_sessions(visits), build_sessions(visits, str.upper)) == expected


def test_profiles_match_in_another_spelling_and_period():
    old_visits, new_visits = generate_visits(), generate_visits(seed=2, days=range(20, 30))
    respelled = build_sessions(new_visits, lambda page: f"shop.example.org{page.rstrip('/')}/index.html")
    assert len(match_profiles(build_sessions(old_visits), respelled)) == len(SECTIONS)


def test_pinned_profile_that_is_too_small_keeps_its_sessions():
    old_profiles = mine_profiles(build_sessions(generate_visits(kinds=("shop",))), DEFAULTS).profiles
    visits = sorted(generate_visits(kinds=("docs", "blog")) + generate_visits(4, seed=3, kinds=("shop",)))
    sessions, shop_mask = build_sessions(visits), get_kinds(visits) == "shop"
    assert set(mine_profiles(sessions, DEFAULTS).labels[shop_mask]) == {UNASSIGNED}
    pinned = KnownProfile(7, old_profiles[0].signature, is_pinned=True)
    result = mine_profiles(sessions, DEFAULTS, known_profiles=[pinned])
    assert (result.profiles[2].key, result.profiles[2].stability) == (7, None)
    assert set(result.labels[shop_mask]) == {2}
    assert sessions.take(result.labels == 2).format_routes().str.contains("/shop/").all()


def generate_blog_routes():
    """Each session reads one post. A subject's posts share only one word."""
    rng, routes = random.Random(1), []
    for subject, session_count in ("spark", 500), ("spring", 400), ("kotlin", 300):
        posts = [f"/2016/{n + 1:02}/{subject}-{''.join(rng.choices('abcdefgh', k=8))}/" for n in range(8)]
        routes += [[post] for post in rng.choices(posts, [5, 4, 3, 1, 1, 1, 1, 1], k=session_count)]
    return routes


def test_posts_are_grouped_by_the_words_in_their_paths():
    result = mine_profiles(Sessions.from_routes(generate_blog_routes()), DEFAULTS)
    expected = [("Spark readers", 500, 1), ("Spring readers", 400, 1), ("Kotlin readers", 300, 1)]
    assert [(profile.names[0], profile.session_count, profile.stability) for profile in result.profiles] == expected


def test_page_outside_the_training_sample_is_assigned_by_its_words():
    rare_routes = [[f"/2015/{n}/spring/"] for n in range(30)] + [[f"/{n}"] for n in range(30)]
    routes = [*generate_blog_routes(), *rare_routes, ["/2017/01/spring-unseen/"], ["/2017/01/unrelated-unseen/"]]
    sessions = Sessions.from_routes(routes)
    attributes = sessions.attributes.with_columns(unverified=pl.row_index() >= len(routes) - 2)
    assert mine_profiles(replace(sessions, attributes=attributes), DEFAULTS).labels[-2:].tolist() == [1, UNASSIGNED]


def test_long_tail_of_a_section_forms_one_profile():
    routes = [["/"]] * 100 + [["/about"]] + [[f"/news/{zlib.crc32(bytes(n))}"] for n in range(200)]
    profiles = mine_profiles(Sessions.from_routes(routes), DEFAULTS).profiles
    assert [(profile.names[0], profile.session_count) for profile in profiles] == [("News", 200), ("Home page", 100)]


def test_profile_that_depends_on_one_visitor_is_not_stable(monkeypatch):
    sessions = Sessions.from_routes([["/a", "/b"]] * 200 + [["/c", "/d"]] * 200)
    attributes = sessions.attributes.with_columns(pl.col("visitor").clip(upper_bound=200))
    sessions, parameters = replace(sessions, attributes=attributes), ProfileParameters(min_visitors=1)
    monkeypatch.setattr(clustering, "RESAMPLE_COUNT", 100)
    stabilities = {profile.route[0]: profile.stability for profile in mine_profiles(sessions, parameters).profiles}
    assert stabilities["/a"] == 1
    assert stabilities["/c"] == pytest.approx(1 - np.exp(-1), abs=0.12)  # the probability that a resample has it
    monkeypatch.setattr(clustering, "MIN_STABILITY", 0.8)
    assert [profile.route for profile in mine_profiles(sessions, parameters).profiles] == [["/a", "/b"]]


def test_best_jaccard_equals_set_arithmetic():
    labels, other_labels = np.random.default_rng(1).integers(-1, 3, (2, 60))
    sets, other_sets = ([set(np.flatnonzero(array == n)) for n in range(3)] for array in (labels, other_labels))
    expected = [max(len(a & b) / len(a | b) for b in other_sets) for a in sets]
    assert compute_best_jaccard(labels, other_labels, 3) == pytest.approx(expected)


@pytest.mark.parametrize("rounds", [0, 3])
def test_stored_classifier_gives_the_mined_labels_in_any_batch_size(monkeypatch, rounds):
    sessions = build_sessions(generate_visits(kinds=("docs", "docs-backwards", "shop")))
    result = mine_profiles(sessions, ProfileParameters(rounds=rounds))
    monkeypatch.setattr(classifier, "BATCH_SIZE", 97)
    restored = Classifier.from_frame(result.classifier.to_frame())
    assert restored.label_sessions(sessions.page_ids, sessions.offsets).tolist() == result.labels.tolist()


def predict_label(model, page_ids):
    """`Classifier.label_sessions` for one session, in plain Python."""
    rows, keys = model.page_rows[page_ids], model.transition_keys.tolist()
    scores = sum(model.row_scores[row].astype(float) for row in set(rows))
    topic, page_features = scores.argmax(), model.row_features[rows].tolist()
    if not len(model.log_odds):
        score = scores[topic] / sum(float(model.row_weights[row]) ** 2 for row in set(rows)) ** 0.5
        is_member = score >= model.min_scores[topic] - 1e-6  # a threshold is the float32 score of a sampled session
        return model.class_labels[model.topic_classes[topic, 0]] if is_member else UNASSIGNED
    features = list(page_features)
    for source, target in zip([classifier.ENTRY_FEATURE, *page_features], page_features, strict=False):
        rare_key = classifier.RARE_TRANSITION_KEYS[source != classifier.ENTRY_FEATURE]
        key = source << 32 | target
        features.append(model.row_features.max() + 1 + keys.index(key if key in keys else rare_key))
    log_odds = model.prior_log_odds + model.log_odds[features].sum(axis=0, dtype=float)
    best_class = max(model.topic_classes[topic], key=log_odds.__getitem__)
    return model.class_labels[best_class] if log_odds[best_class] > 0 and scores[topic] > 0 else UNASSIGNED


@pytest.mark.parametrize("rounds", [0, 3])
def test_classifier_kernels_equal_plain_python(rounds):
    sessions = build_sessions(generate_visits(kinds=("docs", "docs-backwards", "shop")))
    result = mine_profiles(sessions, ProfileParameters(rounds=rounds))
    routes = np.split(sessions.page_ids, sessions.offsets[1:-1])
    assert [predict_label(result.classifier, route) for route in routes] == result.labels.tolist()


def test_sample_by_id_is_uniform_and_nested():
    ids = np.arange(64_000) << 30
    assert [compute_sampling_interval(count, 100) for count in (0, 100, 101, 200, 201, 801)] == [1, 1, 2, 2, 4, 16]
    assert len(sample_by_id(ids, 8)) == pytest.approx(8_000, rel=0.05)
    assert set(sample_by_id(ids, 16)) < set(sample_by_id(ids, 8))


def test_behaviour_states_majorities_plainly_and_others_with_their_share():
    routes = [["/a", "/b", "/c"], ["/a", "/d", "/c"], ["/x"], ["/y"], ["/z"], ["/w", "/x"]]
    sessions = Sessions.from_routes(routes)
    sources = pl.Series("source", ["Google", "Google", None, None, None, "Bing"])
    channels = pl.Series("channel", ["search", "search", "direct", "direct", "direct", "search"])
    sessions = replace(sessions, attributes=sessions.attributes.with_columns(sources, channels))
    assert describe_behaviour(sessions, np.array([0, 0, 1, 1, 1, 1])).sort("profile")["behaviour"].to_list() == [
        "Arrives from Google on /a, views 3 pages, and leaves from /c.",
        "Arrives directly on /w (25%), views one page, and leaves.",
    ]
