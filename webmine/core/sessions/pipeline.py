"""The whole pipeline from requests to sessions, in memory and in one batch. Rule previews and suggestions use it."""

from dataclasses import dataclass

import polars as pl

from webmine.core.classification.batch import RequestBatch
from webmine.core.classification.labels import label_visits, select_applied_labels
from webmine.core.classification.navigation.prefetching import infer_prefetch_settings
from webmine.core.classification.rules import Rules
from webmine.core.classification.site_settings import InferredSiteSettings, infer_site_settings
from webmine.core.sessions.builder import Partition, concat_partitions
from webmine.core.sessions.dataset import Sessions
from webmine.core.sessions.events import collect_events, sessionize
from webmine.core.sessions.page_naming import PageCatalog, count_url_variants, group_pages, name_pages


@dataclass(frozen=True, eq=False)
class SessionizationResult:
    requests: pl.DataFrame  # with their final `reason`
    statistics: pl.DataFrame
    site_settings: InferredSiteSettings
    sessions: Sessions


def sessionize_requests(requests: pl.DataFrame, rules: Rules, site_key: bytes) -> SessionizationResult:
    """Classify `requests`, which have the stored columns and `day`, and build their sessions under `rules`."""
    batch = RequestBatch.prepare(requests.clone, rules, site_key)
    statistics = batch.compute_statistics()
    site_settings = infer_site_settings(statistics)
    prefetch_settings = infer_prefetch_settings(statistics, requests["day"].unique().to_list())
    visitor_labels = select_applied_labels(label_visits(batch.summarize_visits(), rules, site_settings))
    classification = batch.classify(visitor_labels, site_settings, prefetch_settings)
    events = sessionize(collect_events(classification), rules)
    catalog = PageCatalog.from_pages(name_pages(count_url_variants(events), rules))
    sessions = concat_partitions(
        [Partition.from_events(events, site_settings.get_own_hosts(rules))], catalog
    ).decode_texts()
    return SessionizationResult(classification.requests, statistics, site_settings, group_pages(sessions, rules.groups))
