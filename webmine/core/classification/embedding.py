"""Detecting URLs that look like pages but are loaded by one: frames, fragments, autocomplete and heartbeats."""

import polars as pl

from webmine.core.base.frames import map_distinct
from webmine.core.base.groups import NONE
from webmine.core.classification.navigation.fetches import ADVANCED
from webmine.core.classification.navigation.streams import FETCH, IMAGE, POLL, PREFETCH
from webmine.core.classification.request_attributes import hash_within
from webmine.core.classification.site_settings import InferredSiteSettings, match_templates

c = pl.col


def demote_embedded(rows: pl.DataFrame, settings: InferredSiteSettings) -> pl.DataFrame:
    """Give the embedded fetches among stream `rows` the role of background calls, and drop the citations of frames.

    Adds `is_embedded` and `was_fetch`. A fetch is embedded if its URL template is known to be, if it is part of a
    run, or if it came with its referrer and nobody used that page as a page on that day.
    """
    day_page = hash_within("day_id", "page")
    is_landing = (c("role") == FETCH) & ~c("is_internal")
    is_automatic = c("is_immediate") & c("is_parent_active") & (c("is_burst") | ~c("is_cited"))
    is_used = is_landing | (c("outcome") == ADVANCED) | c("is_cited_late") | (c("is_cited") & ~is_automatic)
    rows = rows.with_columns(was_fetch=c("role") == FETCH, is_used=(c("role") <= PREFETCH) & is_used)
    is_fragment = c("was_fetch") & is_automatic & ~day_page.is_in(day_page.filter("is_used").unique().implode())
    rows = rows.with_columns(is_fragment=is_fragment & ~c("pinned"))
    has_template = _match_templates(rows["template"], settings.embedded + settings.frames) & ~(
        is_landing & c("is_cited")
    )
    is_demoted = c("is_fragment") | (c("was_fetch") & ~c("pinned") & (has_template | c("is_in_run")))
    cites_frame = hash_within("day_id", "referrer").is_in(day_page.filter(c("is_fragment") & c("is_cited")).implode())
    rows = rows.with_columns(
        is_demoted=is_demoted,
        referrer=pl.when(cites_frame | _match_templates(rows["referrer_template"], settings.frames))
        .then(NONE)
        .otherwise("referrer"),
    )
    # A page that is prefetched far more often than it is shown looks embedded, but it is cited now and then.
    cited_templates = hash_within("day_id", "referrer_template").filter(c("referrer") != NONE).unique()
    is_prefetched = c("is_burst") & hash_within("day_id", "template").is_in(cited_templates.implode())
    demoted_role = pl.when(is_prefetched).then(PREFETCH).when("is_first").then(IMAGE).otherwise(POLL)
    return rows.with_columns(
        is_embedded=c("is_demoted") & ~is_prefetched,
        role=pl.when("is_demoted").then(demoted_role).otherwise("role").cast(pl.Int8),
    )


def _match_templates(templates: pl.Series, names: tuple[str, ...]) -> pl.Expr:
    if not names:
        return pl.lit(False)
    return pl.lit(map_distinct(templates, lambda distinct: match_templates(distinct, names).to_frame())[:, 0])
