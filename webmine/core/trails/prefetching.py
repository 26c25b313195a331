"""Prefetch rules: the pages that a browser should fetch after each route, and their hit rate."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from webmine.core.base import limits
from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.classification.wildcards import match_page_patterns
from webmine.core.sessions.dataset import UNKNOWN_SECONDS, Sessions
from webmine.core.trails.chain import NONE, Chain, Counts, Mask
from webmine.core.trails.miner import TrailIndex, TrailMiner
from webmine.core.trails.parameters import MAX_ORDER, MIN_VISITORS, PrefetchParameters
from webmine.core.trails.prediction import Predictor, select_order_states, split_sessions
from webmine.core.trails.suffix_array import parse_route
from webmine.core.trails.trees import join_ancestors, sum_ancestors

TOP_PREDICTION_COUNT = 5
# Pages with side effects, redacted pages, and URLs on another site.
UNSAFE_PATTERN = (
    r"(?i)(log|sign)[-_]?(out|off)|delete|remove|cancel|unsubscribe|add[-_]?to[-_]?(cart|basket)|(cart|basket)/add|checkout"
    r"|[?&](action|do|add)=|/(wp-)?admin\b|^[/\\]{2}|^[a-z][a-z0-9+.-]*:|…"
    r"|(?:^|[^a-z])(?:buy|purchase|order|pay|payment|donate|confirm|subscribe|upgrade|redeem|claim|apply|vote|like|follow"
    r"|accept|approve|decline|verify|activate|reset|clear|toggle|submit|send)(?:now)?(?:$|[^a-z])"
)
MIN_ENTRY_VISITORS = 2
MIN_ENTRY_SHARE = 0.05  # of a page's views; any page gets a few entries after the session timeout
MIN_READ_SECONDS = 3
MIN_ONWARD_SHARE = 0.2
MAX_ACTION_SHARE = 0.25


class ReplayResult(NamedTuple):
    """The outcome of applying rules learned from the training sessions to the held-out sessions."""

    session_count: int
    click_count: int
    fetch_count: int
    hit_count: int


@dataclass(frozen=True, eq=False)
class _RuleSet:
    """After a view, a browser fetches the pages of the longest matching state that has a rule. A rule may be empty."""

    has_rule: Mask  # by state
    links: Counts  # to the pages to fetch, sorted by state and then by descending probability


class Prefetcher:
    """Learns prefetch rules from `miner.sessions` and measures their hit rate."""

    def __init__(self, miner: TrailMiner, parameters: PrefetchParameters) -> None:
        self.miner, self.parameters, self.names = miner, parameters, miner.suffix_array.names
        is_excluded = pl.first().str.contains(UNSAFE_PATTERN) | match_page_patterns(pl.first(), parameters.never)
        self._allowed_mask = np.append(~self.names[:-1].to_frame().select(is_excluded).to_series().to_numpy(), False)
        self.order = miner.resolve_order(parameters.order)
        self._predictor = self._build_predictor(miner.get_chain(self.order))

    @cached_property
    def table(self) -> pl.DataFrame:
        """One row per route and page to fetch, the most frequent route first."""
        chain, links = self._predictor.chain, self._rule_set.links
        states = chain.sources[links]
        columns = {
            "route": self._format_routes(states),
            "page": self.names.gather(chain.pages[links]),
            "chance": self._predictor.link_probabilities[links],
            "walks": chain.view_counts[states],
        }
        return pl.DataFrame(columns).sort("walks", descending=True, maintain_order=True)

    @cached_property
    def rules(self) -> dict[str, list[str]]:
        """The pages to fetch, by route."""
        routes = self._format_routes(np.flatnonzero(self._rule_set.has_rule))
        rules: dict[str, list[str]] = {route: [] for route in routes}
        for route, page in self.table.select("route", "page").iter_rows():
            rules[route].append(page)
        return rules

    def replay_holdout(self) -> ReplayResult:
        """Learn rules from the training sessions, and count their fetches and hits in the held-out sessions."""
        evaluation = self.miner.evaluation
        chain = evaluation.chain
        state_mask = select_order_states(chain, self.order)
        training_sessions, _ = split_sessions(self.miner.sessions)
        predictor = self._build_predictor(chain.select_states(state_mask))
        rule_set = self._learn_rules(predictor, evaluation.visitor_counts, training_sessions)

        # Map the states and links of the reduced chain back to those of `chain`.
        links = np.flatnonzero(state_mask[chain.sources])[rule_set.links]
        has_rule = np.zeros_like(state_mask)
        has_rule[np.flatnonzero(state_mask)[rule_set.has_rule]] = True

        states = evaluation.find_longest_states(has_rule)
        fetch_count = np.bincount(chain.sources[links], minlength=len(state_mask) + 1)[states].sum()
        hit_count = np.isin(chain.find_links(states, evaluation.next_pages), links).sum()
        return ReplayResult(evaluation.session_count, evaluation.click_count, int(fetch_count), int(hit_count))

    @cached_property
    def _rule_set(self) -> _RuleSet:
        return self._learn_rules(self._predictor, self.miner.suffix_array.count_visitors_by_page(), self.miner.sessions)

    def _build_predictor(self, chain: Chain) -> Predictor:
        return Predictor(chain, self.miner.suffix_array.exit_id)

    def _learn_rules(self, predictor: Predictor, visitor_counts: Counts, sessions: Sessions) -> _RuleSet:
        chain, probabilities = predictor.chain, predictor.link_probabilities
        max_pages, min_probability = self.parameters.guesses, self.parameters.chance
        # The rules are published, so they omit pages with fewer than MIN_VISITORS, whose URLs may be secret.
        is_public = visitor_counts >= MIN_VISITORS
        private_page_counts = sum_ancestors(chain.prefix_states, (~is_public[chain.last_pages]).astype(float))
        state_mask = (chain.view_counts >= MIN_VISITORS) & (private_page_counts == 0)
        page_mask = self._allowed_mask & is_public & np.append(find_read_only_pages(sessions), False)
        link_mask = state_mask[chain.sources] & page_mask[chain.pages] & (probabilities >= min_probability)
        links = np.flatnonzero(link_mask & (chain.pages != chain.last_pages[chain.sources]))
        links = links[np.lexsort((-probabilities[links], chain.sources[links]))]
        states = chain.sources[links]
        ranks = np.arange(len(links)) - np.searchsorted(states, states)
        top_mask = ranks < max_pages
        links, states, ranks = links[top_mask], states[top_mask], ranks[top_mask]

        # A state needs a rule only if its pages differ from those of its suffix state.
        pages = np.full((len(chain.view_counts) + 1, max_pages), NONE, np.int32)
        pages[states, ranks] = chain.pages[links]
        pages.sort(axis=1)
        rule_states = np.flatnonzero(state_mask & (pages[:-1] != pages[chain.suffix_states]).any(axis=1))
        rule_states = rule_states[np.argsort(-chain.view_counts[rule_states], kind="stable")]
        has_rule = np.zeros(len(chain.view_counts), np.bool_)
        has_rule[rule_states[: limits.MAX_PREFETCH_RULES]] = True
        return _RuleSet(has_rule, links[has_rule[states]])

    def _format_routes(self, states: Counts) -> pl.Series:
        chain = self._predictor.chain
        return join_ancestors(self.names, chain.last_pages, chain.lengths, chain.prefix_states, states)


def predict_next_pages(index: TrailIndex, route: Sequence[str]) -> pl.DataFrame:
    """Return the TOP_PREDICTION_COUNT likeliest pages after `route`, including those that are never fetched."""
    suffix_array = index.suffix_array
    route_ids = suffix_array.get_page_ids(parse_route(suffix_array, ROUTE_SEPARATOR.join(route)))
    probabilities = Predictor(index.chain, suffix_array.exit_id).predict_next_page(route_ids)
    page_ids = np.argsort(-probabilities, kind="stable")[:TOP_PREDICTION_COUNT]
    return pl.DataFrame({"page": suffix_array.names.gather(page_ids), "chance": probabilities[page_ids]})


def find_read_only_pages(sessions: Sessions) -> Mask:
    """Return the mask of the page ids that are entry or browsed pages, and neither a form's target nor its result."""
    posts = sessions.actions.filter(action="post")
    is_form_target = sessions.page_names.is_in(posts["page"].implode()).to_numpy()
    bounds = sessions.attributes.select("number", offset=sessions.offsets[:-1], length=sessions.lengths)
    posts = posts.join(bounds, on="number").with_columns(next_view=pl.col("offset") + pl.col("after"))
    views_after_post = posts.filter(pl.col("after") < pl.col("length"))["next_view"].unique().to_numpy()
    views_before_post = posts.filter(pl.col("after") > 0)["next_view"].unique().to_numpy() - 1

    view_counts = np.bincount(sessions.page_ids, minlength=len(sessions.page_names))
    is_read = _find_entry_pages(sessions, view_counts) | _find_browsed_pages(sessions, view_counts, views_before_post)
    is_form_result = _count_by_page(sessions, views_after_post) > MAX_ACTION_SHARE * view_counts
    return np.asarray(is_read & ~is_form_target & ~is_form_result)


def _find_entry_pages(sessions: Sessions, view_counts: Counts) -> Mask:
    """Return the mask of the frequent landing pages, excluding e-mail links, which may have side effects."""
    entries = sessions.attributes.select("visitor", "channel", view=sessions.offsets[:-1])
    entries = entries.with_columns(page=sessions.page_ids[sessions.offsets[:-1]])
    entries = entries.filter(sessions.verified_mask & entries["channel"].ne_missing("email").to_numpy())
    # A session with a null visitor counts as a distinct visitor.
    entries = entries.filter(pl.col("visitor").is_null() | pl.struct("page", "visitor").is_first_distinct())
    visitor_counts = _count_by_page(sessions, entries["view"].to_numpy())
    has_search_entry = _count_by_page(sessions, entries.filter(channel="search")["view"].to_numpy()) > 0
    is_frequent = visitor_counts >= MIN_ENTRY_SHARE * view_counts
    return np.asarray((visitor_counts >= MIN_ENTRY_VISITORS) & (is_frequent | has_search_entry))


def _find_browsed_pages(sessions: Sessions, view_counts: Counts, views_before_post: Counts) -> Mask:
    """Return the mask of the pages that visitors read and leave for other content, not for a cart, form or exit."""
    is_action = sessions.page_names.str.contains(f"{UNSAFE_PATTERN}|cart|basket|thank|success").to_numpy()
    has_next = np.ones(len(sessions.page_ids), np.bool_)
    has_next[sessions.offsets[1:] - 1] = False
    leads_to_action = has_next & is_action[np.roll(sessions.page_ids, -1)]
    leads_to_action[views_before_post] = True
    was_read = (sessions.dwell_seconds >= MIN_READ_SECONDS) | (sessions.dwell_seconds == UNKNOWN_SECONDS)
    onward_counts = _count_by_page(sessions, has_next & was_read & ~leads_to_action)
    is_browsed = onward_counts >= np.maximum(MIN_VISITORS, MIN_ONWARD_SHARE * view_counts)
    is_transaction_step = _count_by_page(sessions, leads_to_action) > MAX_ACTION_SHARE * view_counts
    return np.asarray(is_browsed & ~is_transaction_step & ~is_action)


def _count_by_page(sessions: Sessions, views: Counts | Mask) -> Counts:
    return np.bincount(sessions.page_ids[views], minlength=len(sessions.page_names))


def find_prefetch_pages(rules: dict[str, list[str]], route: Sequence[str]) -> list[str]:
    """Return the pages of the longest suffix of `route` that is a key of `rules`."""
    suffixes = (ROUTE_SEPARATOR.join(route[-length:]) for length in range(MAX_ORDER, 0, -1))
    return next((rules[suffix] for suffix in suffixes if suffix in rules), [])


def build_speculation_rules(pages: Sequence[str]) -> dict[str, Any]:
    """Return the JSON of a `<script type="speculationrules">`. A host-prefixed page becomes a URL on that host."""
    urls = [f"//{page}" if "/" in page and not page.startswith("/") else page for page in pages]
    return {"prefetch": [{"source": "list", "urls": urls}]}
