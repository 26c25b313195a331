"""Which requests the entries of Always people and Always bots apply to."""

import polars as pl
import pytest

from webmine.core.base.errors import UserError
from webmine.core.classification.rules import Rules
from webmine.core.classification.visitor_lists import format_agent_entry, format_visitor_id, match_visitor_lists

AGENTS = ["robots", "Mail.RU_Bot/2.0; +http://go.mail.ru/help/robots", "Googlebot/2.1", "Googlebot/2.1", None]
EXACT_GOOGLEBOT = 'agent:"Googlebot/2.1"'


def match_lists(allowlist, denylist, agents=AGENTS):
    """Return a character for each of `agents`, whose visitor id is its index: `p` for people, `b` for bots."""
    requests = pl.DataFrame({"agent": agents}).with_row_index("visitor").cast({"visitor": pl.UInt64})
    is_allowed, is_denied = match_visitor_lists(requests["agent"], pl.col("visitor"), allowlist, denylist)
    rows = requests.with_columns(allowed=is_allowed, denied=is_denied).select("allowed", "denied").rows()
    return "".join({(True, False): "p", (False, True): "b", (False, False): "-"}[row] for row in rows)


@pytest.mark.parametrize(
    ("allowlist", "denylist", "expected"),
    [
        ([], [], "-----"),
        (['agent:"robots"'], [], "p----"),
        (['agent:"ROBOTS"'], [], "-----"),
        (["ROBOTS"], [], "pp---"),
        ([], ["robots"], "bb---"),
        ([format_visitor_id(2), format_visitor_id(4)], [], "--p-p"),
        ([format_visitor_id(2)], [EXACT_GOOGLEBOT], "--pb-"),
        ([EXACT_GOOGLEBOT], [format_visitor_id(2)], "--bp-"),
        (["bot"], [EXACT_GOOGLEBOT], "ppbb-"),
        ([EXACT_GOOGLEBOT], ["bot"], "bbpp-"),
        (["bot"], ["GoogleBot"], "ppbb-"),
        (["google"], ["bot/2"], "-bpp-"),
        (["robots", format_visitor_id(2)], ["robots", format_visitor_id(2)], "ppp--"),
        (['agent:"', 'agent:"\\ud800"', "agent:1"], [], "-----"),
    ],
)
def test_the_more_specific_entry_wins(allowlist, denylist, expected):
    assert match_lists(allowlist, denylist) == expected


@pytest.mark.parametrize("agent", [" bot ", 'a "bot"\\', "bot\u2028two", "bot\0", "бот", "0123456789abcdef"])
def test_an_exact_entry_survives_the_form(agent):
    rules = Rules.from_mapping({"people": format_agent_entry(agent)})
    assert match_lists(rules.people, [], [agent, agent + "x", "bot"]) == "p--"


def test_adding_an_entry_removes_it_from_the_other_list():
    rules = Rules(people=("Curl/", "wget")).add_line("programs", "curl/")
    assert (rules.people, rules.programs) == (("wget",), ("curl/",))
    rules = rules.add_line("people", "curl/").add_line("people", "curl/")
    assert (rules.people, rules.programs) == (("wget", "curl/"), ())


def test_rules_with_an_entry_in_both_lists_load_but_fail_validation():
    rules = Rules.from_mapping({"people": ["curl/"], "programs": ["CURL/"]})
    with pytest.raises(UserError, match="“CURL/” is under both"):
        rules.check_visitor_lists()
