"""Matching a third-party list of regular expressions against many agents."""

import re
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

import polars as pl

_LITERAL = re.compile(r"(?:[A-Za-z0-9 _!%:;,=@'/-]|\\[./()+?-])+")
_LOOKAROUND = re.compile(r"\(\?<?[=!]")


def parse_literal(pattern: str) -> str | None:
    """Return the only string that `pattern` matches, or None if it may have a metacharacter."""
    return pattern.replace("\\", "") if _LITERAL.fullmatch(pattern) else None


def compile_pattern(pattern: str, flags: int = 0) -> re.Pattern[str] | None:
    with suppress(re.error):
        return re.compile(pattern, flags)
    return None


@dataclass(frozen=True)
class PatternSet:
    """Each pattern runs in the fastest engine that accepts it. One that no engine accepts is ignored.

    Python's `re` needs over a millisecond per agent for a whole list, so it gets only what Polars rejects, such as
    a look-ahead.
    """

    literals: list[str]
    polars_regexes: list[str]
    python_regexes: list[re.Pattern[str]]
    ignore_case: bool

    @classmethod
    def compile(cls, patterns: Iterable[str], *, ignore_case: bool) -> Self:
        literals = {pattern: parse_literal(pattern) for pattern in patterns}
        regexes = [pattern for pattern, literal in literals.items() if literal is None]
        # Polars rejects these, and finding them by bisection would compile the other patterns many times.
        lookarounds = list(filter(_LOOKAROUND.search, regexes))
        regexes = [pattern for pattern in regexes if pattern not in lookarounds]
        alternations, rejected_patterns = _combine_regexes(regexes, "(?i)" if ignore_case else "")
        rejected_patterns += lookarounds
        fallbacks = (compile_pattern(pattern, re.IGNORECASE if ignore_case else 0) for pattern in rejected_patterns)
        return cls(list(filter(None, literals.values())), alternations, list(filter(None, fallbacks)), ignore_case)

    def match(self, agents: pl.Series) -> pl.Series:
        """Return whether any pattern occurs in each of `agents`, which has no nulls."""
        mask = agents.str.contains_any(self.literals, ascii_case_insensitive=self.ignore_case)
        for regex in self.polars_regexes:
            mask |= agents.str.contains(regex)
        for fallback in self.python_regexes:
            indices = agents.str.contains(f"(?i){_get_required_prefix(fallback.pattern)}").arg_true()
            is_match = pl.Series([bool(fallback.search(agent)) for agent in agents[indices]], dtype=pl.Boolean)
            mask.scatter(indices.filter(is_match), True)
        return mask

    def remove_matches(self, agents: pl.Series) -> pl.Series:
        for regex in self.polars_regexes:
            agents = agents.str.replace_all(regex, "")
        for fallback in self.python_regexes:
            agents = pl.Series([fallback.sub("", agent) for agent in agents], dtype=pl.String)
        return agents.str.replace_many(self.literals, [""], ascii_case_insensitive=self.ignore_case, leftmost=True)


def _get_required_prefix(pattern: str) -> str:
    """Return letters with which every match of `pattern` starts; possibly none."""
    match = re.match(r"[A-Za-z]+(?![?*{])", pattern)
    return match[0] if match and "|" not in pattern else ""


def _combine_regexes(patterns: list[str], flags: str) -> tuple[list[str], list[str]]:
    """Return alternations of `patterns` that Polars accepts, and the patterns that it rejects, found by bisection."""
    if not patterns:
        return [], []
    alternation = flags + "|".join(f"(?:{pattern})" for pattern in patterns)
    alternation = alternation.replace(r"[\s\S]", "(?s:.)")  # equivalent, but with no class to fold by case
    with suppress(pl.exceptions.ComputeError):
        pl.Series([""]).str.contains(alternation)
        return [alternation], []
    if len(patterns) == 1:
        return [], patterns
    middle = len(patterns) // 2
    left, right = _combine_regexes(patterns[:middle], flags), _combine_regexes(patterns[middle:], flags)
    alternations, rejected_patterns = left[0] + right[0], left[1] + right[1]
    if rejected_patterns:
        return _combine_regexes([pattern for pattern in patterns if pattern not in rejected_patterns], flags)[
            0
        ], rejected_patterns
    return alternations, []
