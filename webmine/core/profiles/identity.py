"""Matching of mined profiles with those of earlier runs, so that each keeps its number, name and colour."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, NotRequired, TypedDict

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base.routes import ROUTE_SEPARATOR
from webmine.core.classification.page_keys import normalize_page
from webmine.core.classification.rules import Rules
from webmine.core.classification.wildcards import strip_host
from webmine.core.profiles.naming import NAMING_VERSION
from webmine.core.profiles.sampling import sample_stratified
from webmine.core.sessions.dataset import Sessions

MAX_TRANSITIONS = 40
MAX_SESSION_KEYS = 60
MIN_MATCH_SIMILARITY = 0.6


class Signature(TypedDict):
    """Stored as JSON. `steps` still match in another period, and `witnesses` after a rule has renamed the pages."""

    steps: dict[str, float]  # the most frequent transitions, with their counts scaled to unit length
    witnesses: list[int]  # the keys of a sample of the profile's sessions
    share: float  # of the site's sessions
    naming_version: NotRequired[int]  # the `NAMING_VERSION` of the profile's generated name; absent before version 1


class KnownProfile(NamedTuple):
    """A profile of an earlier run."""

    key: int
    signature: Signature
    is_current: bool = False  # the previous run found it
    is_pinned: bool = False  # the owner named it


def normalize_pages(page_names: pl.Series, rules: Rules) -> pl.Series:
    """Return a key for each of `page_names` that is the same for all spellings and hosts of a path."""
    return pl.DataFrame({"page": page_names}).select(normalize_page(rules, strip_host(pl.col("page")))).to_series()


def normalize_steps(signature: Signature, rules: Rules) -> dict[tuple[str, str], float]:
    """Return the weight of each transition by the `normalize_pages` of its pages, scaled to unit length."""
    pages = [page for step in signature["steps"] for page in step.rpartition(ROUTE_SEPARATOR)[::2]]
    keys = [
        page and key for page, key in zip(pages, normalize_pages(pl.Series(pages, dtype=pl.String), rules), strict=True)
    ]
    weights: dict[tuple[str, str], float] = defaultdict(float)
    for source, target, weight in zip(keys[::2], keys[1::2], signature["steps"].values(), strict=True):
        weights[source, target] += weight
    norm = math.hypot(*weights.values())
    return {transition: weight / norm for transition, weight in weights.items()}


def build_signature(members: Sessions, share: float) -> Signature:
    targets = members.page_ids.astype(np.int64)
    sources = np.roll(targets, 1) + 1  # 0 is the entry
    sources[members.offsets[:-1]] = 0
    transitions, counts = np.unique(sources * len(members.page_names) + targets, return_counts=True)
    top_indices = np.argsort(-counts, kind="stable")[:MAX_TRANSITIONS]
    names = [_format_transition(transition, members.page_names) for transition in transitions[top_indices].tolist()]
    weights = counts[top_indices] / np.linalg.norm(counts[top_indices])
    sample = members.attributes[sample_stratified(len(members), MAX_SESSION_KEYS)]
    return Signature(
        steps=dict(zip(names, weights.tolist(), strict=True)),
        witnesses=_compute_session_keys(sample).to_list(),
        share=share,
        naming_version=NAMING_VERSION,
    )


def _format_transition(transition: int, page_names: pl.Series) -> str:
    source, target = divmod(transition, len(page_names))
    return f"{page_names[source - 1] if source else ''}{ROUTE_SEPARATOR}{page_names[target]}"


def _compute_session_keys(attributes: pl.DataFrame) -> pl.Series:
    """Return `visitor` XOR `start`. A sequence has no start, and its `visitor` is an ordinal that no rule changes."""
    start = pl.col("start").dt.epoch("ms").fill_null(0).cast(pl.UInt64)
    return attributes.select(pl.col("visitor").xor(start).reinterpret(signed=True).alias("key")).to_series()


def match_signatures(
    new_signatures: Sequence[Signature],
    known_profiles: Sequence[KnownProfile],
    sessions: Sessions,
    labels: NDArray[np.integer],
    fixed_matches: Mapping[int, int],
) -> dict[int, int]:
    """Map indices of `new_signatures` to keys of `known_profiles`, one to one, extending `fixed_matches`.

    Matching is greedy: pinned and current profiles first, by descending similarity. `labels` index `new_signatures`.
    """
    sample_keys = pl.Series([key for known in known_profiles for key in known.signature["witnesses"]], dtype=pl.Int64)
    rows = pl.DataFrame({"key": _compute_session_keys(sessions.attributes), "label": labels})
    labels_by_session = dict(rows.filter(pl.col("key").is_in(sample_keys.implode())).iter_rows())
    new_steps, candidates = [normalize_steps(new, sessions.rules) for new in new_signatures], []
    for old_key, old, is_current, is_pinned in known_profiles:
        new_labels = [labels_by_session[key] for key in old["witnesses"] if key in labels_by_session]
        old_steps = normalize_steps(old, sessions.rules)
        for label, new in enumerate(new_signatures):
            transition_cosine = sum(weight * new_steps[label].get(step, 0) for step, weight in old_steps.items())
            session_cosine = _estimate_cosine(new_labels.count(label), len(new_labels), old["share"], new["share"])
            if max(transition_cosine, session_cosine) >= MIN_MATCH_SIMILARITY:
                candidates.append((not (is_current or is_pinned), -transition_cosine - session_cosine, old_key, label))
    matches = dict(fixed_matches)
    for *_, old_key, label in sorted(candidates):
        if label not in matches and old_key not in matches.values():
            matches[label] = old_key
    return matches


def _estimate_cosine(overlap_count: int, sample_size: int, old_share: float, new_share: float) -> float:
    """Estimate the cosine similarity of two sets of sessions. Unlike recall, it is low for a much larger new set."""
    return overlap_count / (sample_size + 1) * math.sqrt(min(1.0, old_share / new_share))
