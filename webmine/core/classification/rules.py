"""A site's rules: how its requests become sessions."""

import ipaddress
import zoneinfo
from dataclasses import dataclass, replace
from typing import Any, Self

from webmine.core.base import limits
from webmine.core.base.errors import UserError, attribute_errors_to
from webmine.core.base.parameters import Parameters, define_setting
from webmine.core.classification.visitor_lists import normalize_entry

# The query parameters that identify a page in common site software.
SOFTWARE_PARAMETERS = (
    *("/?p", "/blog/?p", "/?cat", "/?tag", "/?product", "page_id"),  # WordPress
    *("*/index.php?title", "*/doku.php?id"),  # MediaWiki, DokuWiki
    *("*/index.php?option", "*/index.php?view", "*/index.php?id"),  # Joomla, TYPO3
    *("*/index.php?route", "*/index.php?path", "*/index.php?main_page", "product_id", "products_id"),  # shops
    *("*/index.php?controller", "id_product", "id_category", "id_cms"),  # PrestaShop
    *("*/viewtopic.php?t", "*/viewforum.php?f", "*/showthread.php?t", "*/forumdisplay.php?f"),  # phpBB, vBulletin
    *("*/index.php?topic", "*/index.php?board"),  # Simple Machines
)
STAFF_PAGES = (
    *("*/wp-admin/*", "/admin/*", "/administrator/*", "/backoffice/*"),
    *("/ghost/*", "/typo3/*", "/umbraco/*", "/phpmyadmin/*"),
)
ALIAS_SEPARATOR = " = "
_PATTERNS_HELP = "One per line; * matches any text."
_VISITOR_ENTRIES_HELP = 'One per line: a visitor id, part of a user agent, or an exact one as agent:"curl/8.5.0".'
_OPPOSITE_LISTS = {"people": "programs", "programs": "people"}


@dataclass(frozen=True)
class Rules(Parameters):
    """The field names are stored as the keys of `Site.rules`."""

    idle_minutes: int = define_setting(
        30, "Idle minutes", "The session timeout: a longer gap between views starts a new session.", low=1, high=480
    )
    zone: str = define_setting("UTC", "Time zone", "For logs whose timestamps have no zone, such as Europe/Paris.")
    groups: tuple[str, ...] = define_setting(
        (), "Groups", f"All pages that match a pattern such as /product/* count as one. {_PATTERNS_HELP}"
    )
    parameters: tuple[str, ...] = define_setting(
        SOFTWARE_PARAMETERS,
        "Page parameters",
        "Query parameters that identify a page; all others are dropped. "
        "One per line: a name, or a path and a name such as /popup.php?choix.",
    )
    aliases: tuple[str, ...] = define_setting(
        (), "Aliases", f"One per line, such as /home.html{ALIAS_SEPARATOR}/. The first counts as the second."
    )
    not_pages: tuple[str, ...] = define_setting((), "Not pages", f"Paths that count as assets. {_PATTERNS_HELP}")
    always_pages: tuple[str, ...] = define_setting(
        (), "Always pages", f"Paths that never count as assets. {_PATTERNS_HELP}"
    )
    excluded_paths: tuple[str, ...] = define_setting(
        (), "Excluded paths", f"Pages to exclude from sessions. {_PATTERNS_HELP}"
    )
    excluded_addresses: tuple[str, ...] = define_setting(
        (),
        "Excluded addresses",
        "One per line. An IP address applies to all logs, a range such as 192.0.2.0/24 to the logs that you "
        "import, or import again, afterwards.",
    )
    by_behaviour: bool = define_setting(
        True, "Find bots by behaviour", "Exclude bots whose user agent claims to be a browser."
    )
    people: tuple[str, ...] = define_setting(
        (), "Always people", f"Never classified as bots or staff. {_VISITOR_ENTRIES_HELP}"
    )
    programs: tuple[str, ...] = define_setting((), "Always bots", _VISITOR_ENTRIES_HELP)
    staff_pages: tuple[str, ...] = define_setting(
        STAFF_PAGES, "Staff pages", f"Visitors who use these are excluded as staff. {_PATTERNS_HELP}", advanced=True
    )
    visitor: str = define_setting(
        "address",
        "Identify visitors by",
        "IP address and user agent, or a logged cookie or user name where there is one.",
        choices=("address", "cookie", "user"),
        advanced=True,
    )
    own_hosts: tuple[str, ...] = define_setting(
        (), "Own hosts", "Hosts that never count as referrers, in addition to those found in the logs.", advanced=True
    )
    host_in_name: str = define_setting(
        "auto",
        "Host in page names",
        "With auto, the host is part of a page's name where the logs have several.",
        choices=("auto", "always", "never"),
        advanced=True,
    )
    merge_reloads: bool = define_setting(
        True, "Merge reloads", "A repeated view of the same URL adds its time to the previous view.", advanced=True
    )
    merge_index: bool = define_setting(
        True,
        "Merge index URLs",
        "/docs, /docs/ and /docs/index.html are one page, named by the most viewed URL.",
        advanced=True,
    )
    merge_case: bool = define_setting(
        True, "Merge letter case", "In IIS logs, /Docs and /docs are one page.", advanced=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for setting in self.get_settings():
            if setting.value_type is tuple:
                _check_list_size(setting.metadata.label, getattr(self, setting.name))
        if self.zone != "UTC" and self.zone not in zoneinfo.available_timezones() - {"localtime", "Factory"}:
            raise UserError(f"“{self.zone}” is not a time zone. Use a name such as Europe/Paris.", field="zone")
        for alias in self.aliases:
            if ALIAS_SEPARATOR not in alias:
                message = f"“{alias}” does not name two pages. Write it as /home.html{ALIAS_SEPARATOR}/."
                raise UserError(message, field="aliases")
        for address in self.excluded_addresses:
            with attribute_errors_to("excluded_addresses"):
                _check_address(address)

    @property
    def excluded_ranges(self) -> list[str]:
        return [address for address in self.excluded_addresses if "/" in address]

    def add_line(self, list_name: str, line: str) -> Self:
        """Return rules with `line` appended to `list_name`. An entry moves between `people` and `programs`."""
        changes: dict[str, Any] = {list_name: (*getattr(self.remove_line(list_name, line), list_name), line)}
        if opposite := _OPPOSITE_LISTS.get(list_name):
            normalized_line = normalize_entry(line)
            changes[opposite] = tuple(
                entry for entry in getattr(self, opposite) if normalize_entry(entry) != normalized_line
            )
        return replace(self, **changes)

    def remove_line(self, list_name: str, line: str) -> Self:
        changes: dict[str, Any] = {list_name: tuple(entry for entry in getattr(self, list_name) if entry != line)}
        return replace(self, **changes)

    def check_visitor_lists(self) -> None:
        """Raise UserError if an entry is in both `people` and `programs`.

        Stored rules may have such an entry, so only forms call this method.
        """
        allowlist = set(map(normalize_entry, self.people))
        for entry in self.programs:
            if normalize_entry(entry) in allowlist:
                raise UserError(f"“{entry}” is under both Always people and Always bots. Remove it from one of them.")


def _check_list_size(label: str, lines: tuple[str, ...]) -> None:
    if len(lines) > limits.MAX_RULE_LINES or sum(map(len, lines)) > limits.MAX_RULE_CHARACTERS:
        raise UserError(
            f"{label} can have at most {limits.MAX_RULE_LINES:,} lines and {limits.MAX_RULE_CHARACTERS:,} characters."
        )


def _check_address(address: str) -> None:
    try:
        ipaddress.ip_network(address, strict=False)
    except ValueError:
        raise UserError(f"“{address}” is neither an IP address nor a range such as 192.0.2.0/24.") from None
