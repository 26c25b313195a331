"""Inferring a site's hosts and embedded URL templates from the sum of its daily statistics."""

from dataclasses import dataclass

import polars as pl

from webmine.core.base.groups import NONE, is_first_in_run
from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.classification.navigation.fetches import ADVANCED
from webmine.core.classification.navigation.prefetching import PREFETCH_COUNTS
from webmine.core.classification.navigation.streams import FETCH
from webmine.core.classification.rules import Rules
from webmine.core.logs.requests import normalize_hosts

_COUNTS = {
    "fetches": "of a URL template, or on a logged host",
    "referred": "those whose referrer is a page of the site",
    "hits": "those that a page seems to have loaded by itself",
    "frame_hits": "hits that load assets of their own at once",
    "cited": "fetches that a later request cites",
    "forwards": "those that only lead to another page at once",
    "visits": "visits with a hit; for a cited host, visits that requested the page that they cite",
    "shown": "visits in which a fetch was used as a page is",
    "landings": "visits that began there, with assets",
}
TOPIC = pl.Enum(["template", "logged host", "cited host", "prefetching"])
STATISTICS = pl.Schema(
    {"day": pl.Date(), "topic": TOPIC, "name": pl.Categorical(), **dict.fromkeys(_COUNTS, pl.UInt32())}
    | PREFETCH_COUNTS
)

MIN_HOST_SHARE = 0.01  # of views; below it, a host is a stray alias rather than a part of the site
MIN_HITS, MIN_VISITS = 10, 3
MIN_FORWARDS, MIN_FORWARD_SHARE = 5, 0.8
TOP_DIRECTORY = r"^(/[^/?]+/)"

c = pl.col


@dataclass(frozen=True)
class InferredSiteSettings(Parameters):
    own_hosts: tuple[str, ...] = define_setting((), "Own hosts", "Those logged, and those whose pages load the assets.")
    main_hosts: tuple[str, ...] = define_setting(
        (), "Main hosts", "Those among them that refer a fair share of the assets."
    )
    embedded: tuple[str, ...] = define_setting(
        (), "Embedded", "URL templates that pages load, though they look like pages."
    )
    frames: tuple[str, ...] = define_setting(
        (), "Frames", "URL templates that pages load, and that load assets in turn."
    )
    forwarders: tuple[str, ...] = define_setting((), "Forwarders", "URL templates that lead to another page at once.")
    logs_assets: bool = define_setting(False, "Logs assets", "On some days at least, the logs have the pages' assets.")

    @property
    def classifier_inputs(self) -> tuple[object, ...]:
        """The settings that the classification of requests depends on."""
        return self.embedded, self.frames, self.forwarders, self.logs_assets

    def get_own_hosts(self, rules: Rules) -> list[str]:
        return [*self.own_hosts, *normalize_hosts(pl.Series(rules.own_hosts, dtype=pl.String)).drop_nulls()]


def count_template_evidence(rows: pl.DataFrame) -> pl.DataFrame:
    """Count by `day` and `name` over stream `rows` that have `template` and the flags of `describe_fetches`."""
    is_referred, is_other_page = c("referrer") != NONE, c("referrer") != c("page")
    is_automatic = c("is_immediate") & c("is_parent_active") | c("is_burst") | c("is_in_run") | c("starts_page")
    is_hit = is_referred & is_automatic & ~c("is_forwarded")
    is_landing = ~c("is_internal") & c("loads_assets")
    is_shown = is_other_page & ((c("outcome") == ADVANCED) & ~c("is_repeated") | c("is_cited_late") | is_landing)
    fetches = rows.filter(role=FETCH)

    def count_visits(test: pl.Expr) -> pl.Expr:
        return is_first_in_run(fetches, "visit", "template", test)

    flags = fetches.select(
        "day",
        name="template",
        fetches=True,
        referred=is_referred,
        hits=is_hit,
        frame_hits=is_hit & is_other_page & c("loads_assets") & ~c("is_cited_late"),
        cited=c("is_cited") & is_other_page,
        forwards="forwards",
        visits=count_visits(is_hit),
        shown=count_visits(is_shown),
        landings=count_visits(is_landing),
    )
    return flags.group_by("day", "name").sum()


def combine_statistics(frames_by_topic: dict[str, pl.DataFrame]) -> pl.DataFrame:
    """Return one frame as in STATISTICS."""
    frames = [frame.with_columns(topic=pl.lit(topic, TOPIC)) for topic, frame in frames_by_topic.items()]
    return pl.concat([STATISTICS.to_frame(), *frames], how="diagonal")


def infer_site_settings(statistics: pl.DataFrame) -> InferredSiteSettings:
    totals = statistics.group_by("topic", "name").agg(c(*_COUNTS).cast(pl.Int64).sum())
    totals = totals.cast({"name": pl.String})
    templates, cited_hosts, logged_hosts = (
        totals.filter(topic=topic).drop("topic") for topic in ("template", "cited host", "logged host")
    )
    own_hosts = pl.concat(
        [
            logged_hosts.filter(c("fetches") >= MIN_HOST_SHARE * pl.sum("fetches")).drop_nulls("name"),
            cited_hosts.filter((c("visits") > 1) | (c("visits") == pl.max("visits"))),
        ]
    )
    directories = templates.group_by(c("name").str.extract(TOP_DIRECTORY)).sum().drop_nulls("name")
    directories = directories.filter(~c("name").str.contains("*", literal=True))
    is_loaded_by_pages = (
        (c("hits") >= MIN_HITS)
        & (c("visits") >= MIN_VISITS)
        & (c("hits") >= 0.4 * c("referred"))
        & (c("referred") >= 0.3 * c("fetches"))
    )
    is_frame = (c("frame_hits") >= 0.3 * c("visits")) & (c("shown") <= 0.4 * c("visits"))
    is_frame &= (c("landings") <= 0.1 * c("visits")) & (c("hits") >= 0.6 * c("referred"))
    is_forwarder = c("forwards") >= pl.max_horizontal(MIN_FORWARDS, MIN_FORWARD_SHARE * c("cited"))
    embedded = pl.concat([templates, directories]).filter(is_loaded_by_pages, c("shown") <= 0.1 * c("visits"))
    return InferredSiteSettings(
        own_hosts=_sort_names(own_hosts),
        main_hosts=_sort_names(cited_hosts.filter(c("visits") >= 5 + 0.05 * pl.sum("visits"))),
        embedded=_sort_names(embedded),
        frames=_sort_names(templates.filter(is_loaded_by_pages, is_frame)),
        forwarders=_sort_names(templates.filter(is_forwarder)),
        logs_assets=templates["landings"].sum() >= MIN_VISITS,
    )


def _sort_names(rows: pl.DataFrame) -> tuple[str, ...]:
    return tuple(sorted(set(rows["name"])))


def match_templates(templates: pl.Series, names: tuple[str, ...]) -> pl.Series:
    """Whether each of `templates`, or its top directory, is among `names`."""
    return (templates.is_in(names) | templates.str.extract(TOP_DIRECTORY).is_in(names)).fill_null(False)
