"""The entries of `Rules.people` and `Rules.programs`: their syntax, and which list a request belongs to.

From the most specific, an entry is a visitor's id, an exact agent (`agent:"curl/8.5.0"`), or a part of an agent.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Self

import polars as pl

from webmine.core.base.frames import map_distinct

VISITOR_ID = re.compile("[0-9a-f]{16}")
EXACT_AGENT_PREFIX = "agent:"


def format_visitor_id(visitor: int) -> str:
    return f"{visitor:016x}"


def format_agent_entry(agent: str) -> str:
    """Return the entry for exactly `agent`. As a JSON string it keeps outer spaces, and stays on one line."""
    return EXACT_AGENT_PREFIX + json.dumps(agent, ensure_ascii=not agent.isprintable())


def parse_agent_entry(entry: str) -> str | None:
    """The inverse of `format_agent_entry`; None for any other kind of entry."""
    if entry.startswith(f'{EXACT_AGENT_PREFIX}"'):
        with suppress(ValueError):
            agent: str = json.loads(entry.removeprefix(EXACT_AGENT_PREFIX))
            return agent.encode().decode()  # rejects an unpaired surrogate
    return None


def normalize_entry(entry: str) -> str:
    """Return one canonical form for all entries that match the same requests."""
    agent = parse_agent_entry(entry)
    return _fold_case(entry) if agent is None else format_agent_entry(agent)


def match_visitor_lists(
    agents: pl.Series, visitor: pl.Expr, allowlist: Sequence[str], denylist: Sequence[str]
) -> tuple[pl.Expr, pl.Expr]:
    """Return whether each request is allowlisted, and whether it is denylisted. It is never both.

    The more specific entry wins, and `allowlist` wins a tie.
    """
    if not allowlist and not denylist:
        return pl.lit(False), pl.lit(False)
    allow_entries, deny_entries = _Entries.parse(allowlist), _Entries.parse(denylist)
    agent = pl.first()
    is_agent_allowed = (
        pl.when(agent.is_in(allow_entries.agents))
        .then(True)
        .when(agent.is_in(deny_entries.agents))
        .then(False)
        .when(_match_allowed_parts(agent, allow_entries.parts, deny_entries.parts))
        .then(True)
        .when(_contains_any(agent, deny_entries.parts))
        .then(False)
    )
    is_allowed = (  # null if no entry matches
        pl.when(visitor.is_in(pl.Series(allow_entries.visitors, dtype=pl.UInt64).implode()))
        .then(True)
        .when(visitor.is_in(pl.Series(deny_entries.visitors, dtype=pl.UInt64).implode()))
        .then(False)
        .otherwise(map_distinct(agents, lambda values: values.to_frame().select(is_agent_allowed)).to_series())
    )
    return is_allowed.eq_missing(True), is_allowed.eq_missing(False)


@dataclass
class _Entries:
    visitors: list[int] = field(default_factory=list)
    agents: list[str] = field(default_factory=list)
    parts: list[str] = field(default_factory=list)

    @classmethod
    def parse(cls, entries: Sequence[str]) -> Self:
        result = cls()
        for entry in entries:
            if VISITOR_ID.fullmatch(entry):
                result.visitors.append(int(entry, 16))
            elif (agent := parse_agent_entry(entry)) is not None:
                result.agents.append(agent)
            else:
                result.parts.append(_fold_case(entry))
        return result


def _match_allowed_parts(agent: pl.Expr, allowed_parts: list[str], denied_parts: list[str]) -> pl.Expr:
    """An allowed part yields to a denied part that contains it, as `bot` to `googlebot`."""
    parts_by_exceptions: dict[tuple[str, ...], list[str]] = {(): []}
    for part in allowed_parts:
        exceptions = tuple(other for other in denied_parts if part in other and part != other)
        parts_by_exceptions.setdefault(exceptions, []).append(part)
    return pl.any_horizontal(
        _contains_any(agent, parts) & ~_contains_any(agent, exceptions)
        for exceptions, parts in parts_by_exceptions.items()
    )


def _contains_any(agent: pl.Expr, parts: Sequence[str]) -> pl.Expr:
    return agent.str.contains_any(list(parts), ascii_case_insensitive=True) if parts else pl.lit(False)


def _fold_case(text: str) -> str:
    """Lower ASCII letters only, as `_contains_any` does."""
    return re.sub("[A-Z]+", lambda match: match[0].lower(), text)
