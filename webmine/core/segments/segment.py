"""`Segment`: the period and the filters that select the sessions of an analysis."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import date
from functools import cache
from itertools import zip_longest
from typing import Any, Self
from urllib.parse import parse_qsl, urlencode

import numpy as np
import polars as pl
from numpy.typing import NDArray

from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Parameters, Setting, define_setting, group_values
from webmine.core.base.routes import ENTRY, EXIT, ROUTE_SEPARATOR
from webmine.core.classification.sources import CHANNELS
from webmine.core.segments.between import LATER, Between
from webmine.core.segments.steps import ALTERNATIVE_SEPARATOR, match_steps, parse_steps
from webmine.core.sessions.dataset import SEARCH_KIND, TEXT_ATTRIBUTES, Sessions
from webmine.core.sessions.page_lookup import find_pages
from webmine.core.sessions.queries import FAILURE_REFERRER
from webmine.core.sessions.searches import select_shared_searches

NO_VALUE = "(none)"  # as the value of one of TEXT_ATTRIBUTES, it selects the sessions that lack the attribute
SINGLE_SETTINGS = ("since", "until", "by")  # the other settings are filters, which can be repeated

Filter = tuple[str, str]  # a setting's name and one of its values
ProfileMatcher = Callable[[str], NDArray[np.bool_]]


@dataclass(frozen=True)
class Segment(Parameters):
    """A conjunction of filters. The field names are the query parameters and the command-line filters.

    A filter can occur several times. Its field has the first value, and `get_values` returns all.
    """

    since: date | None = define_setting(None, "From", "The first day (UTC) on which the sessions start.")
    until: date | None = define_setting(None, "To", "The last day (UTC) on which the sessions start.")
    channel: str | None = define_setting(None, "Channel", "The type of the traffic source.", choices=CHANNELS)
    source: str | None = define_setting(
        None, "Source", "A search engine, a social network, a referring host or a utm_source."
    )
    campaign: str | None = define_setting(None, "Campaign", "The utm_campaign of the landing page.")
    landing: str | None = define_setting(None, "Landing page", "The first page of the session.")
    through: str | None = define_setting(
        None, "Passed through", f"A page, or a path such as /a > /b. It may start with {ENTRY} and end with {EXIT}."
    )
    walked: str | None = define_setting(
        None, "Second path", "Another page or path that the session must contain.", advanced=True
    )
    between: str | None = define_setting(
        None, "Between", f"A page and a later one, with any pages between them: /a > {LATER} > /b.", advanced=True
    )
    reached: str | None = define_setting(
        None,
        "Converted on",
        "A goal's steps in order, with any pages between them: /cart > (post) /checkout.",
        advanced=True,
    )
    missed: str | None = define_setting(
        None, "Did not convert on", "A goal's steps, which the session must not complete.", advanced=True
    )
    via: str | None = define_setting(None, "Via", "The pages directly before the conversion.", advanced=True)
    failed: str | None = define_setting(
        None, "Error at", "A URL that failed, or referrer > URL. Separate several URLs with |.", advanced=True
    )
    device: str | None = define_setting(
        None, "Device", "Detected from the user agent.", choices=("desktop", "phone", "tablet")
    )
    browser: str | None = define_setting(None, "Browser", "Its name, such as Firefox.", advanced=True)
    system: str | None = define_setting(None, "System", "The operating system, such as Android.", advanced=True)
    country: str | None = define_setting(None, "Country", "Its two-letter code, such as DE.", advanced=True)
    search_term: str | None = define_setting(
        None, "Search term", "What the visitor searched for in a search engine.", advanced=True
    )
    site_search: str | None = define_setting(
        None, "Site search", "What the visitor searched for on the site.", advanced=True
    )
    visitors: str | None = define_setting(
        None, "Visitors", "A session is new if it is its visitor's first in the logs.", choices=("new", "returning")
    )
    verification: str | None = define_setting(
        None,
        "Verification",
        "An unverified session is probably a human's, but may be a bot's.",
        choices=("verified", "unverified"),
    )
    profile: str | None = define_setting(None, "Profile", "The number of a profile.", advanced=True)
    excluding: str | None = define_setting(
        None,
        "Excluding",
        "Omit the sessions that match these filters, as in device=phone&channel=search.",
        advanced=True,
    )
    by: str = define_setting(
        "group",
        "Count by",
        "Apply the site's page groups, count each page separately, or count each top-level directory or each page type "
        "(such as /news/*) as one page.",
        choices=("group", "page", "section", "type"),
    )
    repeated_filters: tuple[Filter, ...] = ()  # each filter's values after the first

    def __post_init__(self) -> None:
        if self.since and self.until and self.since > self.until:
            raise UserError(
                f"The period starts on {self.since}, which is after its end on {self.until}.", field="until"
            )
        filters = self.filters
        if len(filters) + sum(value.count("excluding=") for _, value in filters) > limits.MAX_SEGMENT_FILTERS:
            raise UserError(f"A segment can have at most {limits.MAX_SEGMENT_FILTERS} filters.")
        for name, value in (*filters, ("by", self.by)):
            if not (name in TEXT_ATTRIBUTES and value == NO_VALUE):
                _get_settings_by_name()[name].validate_value(value)
        if any(not excluded.filters and not excluded.has_period for excluded in self._get_excluded_segments()):
            raise UserError("Excluding needs a filter, as in device=phone.")

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Self:
        """A filter may have a list of values, or be repeated in a Django `QueryDict`."""
        get_value = getattr(values, "getlist", values.get)
        return cls._from_items((name, get_value(name)) for name in _get_settings_by_name() if name in values)

    @classmethod
    def from_query(cls, query: str) -> Self:
        """Parse the result of `to_query`. An unknown name raises UserError."""
        return cls.from_mapping_strict(group_values(parse_qsl(query, keep_blank_values=True)))

    @classmethod
    def _from_items(cls, items: Iterable[tuple[str, Any]]) -> Self:
        """Return the conjunction of `items`. Each has a setting's name, and a value or a list of values."""
        values: dict[str, list[Any]] = {name: [] for name in _get_settings_by_name()}
        for name, value in items:
            raw_values = value if isinstance(value, list) else [value]
            parse_value = _get_settings_by_name()[name].parse_value
            values[name] += filter(None, (parse_value(item) for item in raw_values if item not in (None, "")))
        since, until = max(values.pop("since"), default=None), min(values.pop("until"), default=None)
        by = (values.pop("by") or [cls.by])[-1]
        goals, paths = values.pop("reached"), values.pop("via")
        values = {name: list(dict.fromkeys(filter_values)) for name, filter_values in values.items()}
        conversions = dict.fromkeys(zip_longest(goals, paths))
        values["reached"] = [
            steps for steps, path in conversions if steps and (path or steps not in goals[: len(paths)])
        ]
        values["via"] = [path for _, path in conversions if path]
        first_values = {name: filter_values[0] for name, filter_values in values.items() if filter_values}
        repeated_filters = tuple((name, value) for name in values for value in values[name][1:])
        return cls(since=since, until=until, by=by, repeated_filters=repeated_filters, **first_values)

    def get_values(self, name: str) -> list[str]:
        """Return all values of the filter `name`."""
        first_value = getattr(self, name)
        return [first_value] * bool(first_value) + [value for other, value in self.repeated_filters if other == name]

    @property
    def filters(self) -> list[Filter]:
        """All filters but the period."""
        names = (name for name in _get_settings_by_name() if name not in SINGLE_SETTINGS)
        return [(name, value) for name in names for value in self.get_values(name)]

    @property
    def has_period(self) -> bool:
        return bool(self.since or self.until)

    @property
    def has_profile_filter(self) -> bool:
        excluded_segments = self._get_excluded_segments()
        return bool(self.get_values("profile")) or any(segment.has_profile_filter for segment in excluded_segments)

    @property
    def depends_on_other_sessions(self) -> bool:
        """Whether a session can match in a period and not in a part of it.

        A search term needs several visitors, and a failed URL is resolved among the period's failures.
        """
        has_own_filter = any(map(self.get_values, (*SEARCH_KIND.categories, "failed")))
        return has_own_filter or any(segment.depends_on_other_sessions for segment in self._get_excluded_segments())

    def describe_filters(self, profile_names: Mapping[str, str]) -> dict[Filter, tuple[str, str]]:
        """Return the label and the display text of each of `filters`, and of `by` unless it is the default."""
        descriptions = {}
        for name, value in self.filters + [("by", self.by)] * (self.by != Segment.by):
            text = profile_names.get(value, value) if name == "profile" else value
            if name == "excluding":
                text = ", ".join(
                    f"{key}={profile_names.get(item, item) if key == 'profile' else item}"
                    for key, item in parse_qsl(value)
                )
            descriptions[name, value] = _get_settings_by_name()[name].metadata.label, text
        return descriptions

    def narrow(self, **filters: object) -> Self:
        """Return the segment of the sessions that also match `filters`. No filter is replaced, and periods intersect.

        A value may be a list. None and "" add nothing.
        """
        current_values = self.get_overrides()
        # The n-th `via` belongs to the n-th `reached`, so the goals that have one come first.
        goals, path_count = self.get_values("reached"), len(self.get_values("via"))
        if goals:
            current_values["reached"] = goals[:path_count]
        return self._from_items([*current_values.items(), *filters.items(), ("reached", goals[path_count:])])

    def exclude(self, other: Segment) -> Self:
        """Return the segment of the sessions that are not in `other`, which must have a filter or a period."""
        return self.narrow(excluding=other.to_query())

    def remove_filter(self, name: str, value: str) -> Self:
        """Return the segment without one of its `filters`. A goal's `via` is removed with it."""
        values = {name: self.get_values(name), "via": self.get_values("via"), "reached": self.get_values("reached")}
        index = values[name].index(value)
        del values[name][index]
        if name == "reached":
            del values["via"][index : index + 1]
        elif name == "via" and index < len(values["reached"]):
            values["reached"].append(values["reached"].pop(index))
        return self._from_items((self.get_overrides() | values).items())

    def to_dict(self) -> dict[str, Any]:
        """A repeated filter has a list of values."""
        values = super().to_dict()
        del values["repeated_filters"]
        return values | {name: self.get_values(name) for name, _ in self.repeated_filters}

    def to_query(self) -> str:
        return urlencode(self.get_overrides(), doseq=True, safe="/")

    def select_sessions(self, sessions: Sessions, ungrouped: Sessions | None = None) -> Sessions:
        """Return the `sessions` that `compute_mask` selects."""
        mask = self.compute_mask(sessions, ungrouped)
        return sessions if mask.all() else sessions.take(mask)

    def compute_mask(
        self, sessions: Sessions, ungrouped: Sessions | None = None, match_profile: ProfileMatcher | None = None
    ) -> NDArray[np.bool_]:
        """Return a mask of the `sessions` that pass all filters.

        `ungrouped` are the same sessions before page grouping, since a filter may name a member of a group.
        `by` and `match_profile`, which maps a value of `profile` to a mask, need stored data, so
        `apps.analysis.sessions.load_sessions` provides them.
        """
        ungrouped = sessions if ungrouped is None else ungrouped
        mask = self._compute_goal_mask(sessions, ungrouped)
        for predicate in self._get_attribute_filters():
            mask &= sessions.attributes.select(predicate.fill_null(False)).to_series().to_numpy()
        for landing in self.get_values("landing"):
            mask &= sessions.match_views(landing, sessions.offsets[:-1], ungrouped)
        for kind in SEARCH_KIND.categories:
            for term in self.get_values(kind):
                session_indices = select_shared_searches(sessions, kind).filter(term=term.lower())["session_index"]
                mask &= np.bincount(session_indices, minlength=len(sessions)) > 0
        for failure in self.get_values("failed"):
            numbers = match_failures(sessions, failure)["number"].drop_nulls()
            mask &= sessions.attributes["number"].is_in(numbers.implode()).to_numpy()
        for route_text in self.get_values("through") + self.get_values("walked"):
            steps = route_text.split(ROUTE_SEPARATOR)
            route = [step for step in steps if step not in (ENTRY, EXIT)]
            mask &= sessions.contains_route(route, steps[0] == ENTRY, steps[-1] == EXIT, ungrouped)
        for between in self.get_values("between"):
            mask &= Between.from_text(between).compute_mask(sessions, ungrouped)
        if match_profile:
            for profile in self.get_values("profile"):
                mask &= match_profile(profile)
        for segment in self._get_excluded_segments():
            mask &= ~segment.compute_mask(sessions, ungrouped, match_profile)
        return mask

    def _get_excluded_segments(self) -> list[Segment]:
        return [Segment.from_query(query) for query in self.get_values("excluding")]

    def _compute_goal_mask(self, sessions: Sessions, ungrouped: Sessions) -> NDArray[np.bool_]:
        mask = np.ones(len(sessions), np.bool_)
        paths = iter(self.get_values("via"))
        for steps in self.get_values("reached"):
            via = path.split(ROUTE_SEPARATOR) if (path := next(paths, None)) else []
            route = [step for step in via if step != ENTRY]
            progress = match_steps(ungrouped, parse_steps(steps))
            mask &= progress.match_preceding_route(sessions, route, ENTRY in via, ungrouped)
        for steps in self.get_values("missed"):
            mask &= ~match_steps(ungrouped, parse_steps(steps)).converted_mask
        return mask

    def _get_attribute_filters(self) -> list[pl.Expr]:
        predicates = [
            pl.col(name).is_null()
            if value == NO_VALUE
            else pl.col(name).cast(pl.String) == (value.upper() if name == "country" else value)
            for name in TEXT_ATTRIBUTES
            for value in self.get_values(name)
        ]
        if self.since:
            predicates.append(pl.col("start").dt.date() >= self.since)
        if self.until:
            predicates.append(pl.col("start").dt.date() <= self.until)
        predicates += [pl.col("new") == (value == "new") for value in self.get_values("visitors")]
        predicates += [pl.col("unverified") == (value == "unverified") for value in self.get_values("verification")]
        return predicates


@cache
def _get_settings_by_name() -> dict[str, Setting]:
    return {setting.name: setting for setting in Segment.get_settings()}


def match_failures(sessions: Sessions, failure: str) -> pl.DataFrame:
    """Return the rows of `sessions.failures` that match `failure`: `URL | URL`, or `referrer > URL | URL`."""
    referrer, _, urls = failure.rpartition(ROUTE_SEPARATOR)
    failures = sessions.failures
    url_masks = [find_pages(failures["page"], url, sessions.rules) for url in urls.split(ALTERNATIVE_SEPARATOR)]
    failures = failures.filter(np.logical_or.reduce(url_masks))
    if referrer:
        referrers = failures.select(FAILURE_REFERRER).to_series()
        is_external = not referrer.startswith("/") and "://" not in referrer
        mask = referrers.eq_missing(referrer)
        if not (is_external or mask.any()):  # an import may have renamed the referring page
            mask = failures["origin"].is_null() & pl.Series(find_pages(referrers, referrer, sessions.rules))
        failures = failures.filter(mask)
    return failures
