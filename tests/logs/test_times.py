"""Timestamp formats, and the order of day and month."""

from datetime import UTC, datetime, timedelta

import polars as pl
import pytest

from tests.logs.log_writers import Hit, format_combined
from webmine.core.logs.times import AmbiguousDateError, parse_times

INSTANT = datetime(2026, 10, 24, 23, 30, 17, tzinfo=UTC)
ZONED = """24/Oct/2026:23:30:17 +0000|25/Oct/2026:05:00:17 +0530|24/Oct/2026:18:30:17 -0500|24/Okt/2026:23:30:17 +0000
24/oct./2026:23:30:17 +0000|24/paź/2026:23:30:17 +0000|24/окт/2026:23:30:17 +0000|24/10月/2026:23:30:17 +0000
2026-10-24T23:30:17Z|2026-10-25T01:30:17+02:00|2026-10-25T01:30:17+0200|2026-10-25 01:30:17+02|2026-10-24 23:30:17 UTC
2026-10-24 23:30:17 +0000 UTC|2026-10-25 01:30:17 CEST|Sat, 24 Oct 2026 23:30:17 GMT|20261024T233017Z
Sun Oct 25 2026 01:30:17 GMT+0200 (Central European Summer Time)|Sat Oct 24 23:30:17 UTC 2026
1792884617|1792884617000|1792884617000000|1792884617000000000|1792884617.0|1.792884617e+09"""
LOCAL = """24/Oct/2026:23:30:17|2026-10-24T23:30:17|2026-10-24 23:30:17|2026/10/24 23:30:17|24.10.2026 23:30:17
24/10/2026 23:30:17|10/24/2026 23:30:17|10/24/26, 11:30:17 PM|10/24/2026 11:30:17\u202fp.m.|24 Oct 2026 23:30:17
October 24, 2026 11:30:17 pm|24-Oct-26 23:30:17|Sat Oct 24 23:30:17 2026|23:30:17 24.10.2026|20261024233017
24 de octubre de 2026 23:30:17|2026年10月24日 23:30:17|46319.9793634259|46319,9793634259"""
INVALID = """-|0.004|200|46319|2026-10-24|2026-10-24T23:3|31/Feb/2026:23:30:17 +0000|24/Oct/2026:25:30:17 +0000
24/Xyz/2026:23:30:17 +0000|Oct 24 23:30:17|1.79288E+09|2026-10-24 23:30:17 IST|0001-01-01T00:00:00Z|26-10-24 23:30:17
99999999999999999999999|nan|inf|24/Oct/2026:23:30:17 +00x0|24/Oct/2026:23:30:17 +9900"""


def split_examples(text):
    return text.replace("\n", "|").split("|")


def parse_texts(*texts):
    return parse_times(pl.Series(texts, dtype=pl.String)).select("time", "local").rows()


@pytest.mark.parametrize(("texts", "local"), [(ZONED, False), (LOCAL, True)], ids=["zoned", "local"])
def test_formats_are_parsed_alone_and_mixed(texts, local):
    texts = split_examples(texts)
    assert {text: parse_texts(text) for text in texts} == {text: [(INSTANT, local)] for text in texts}
    assert parse_texts(*texts, *texts[:1] * 40) == [(INSTANT, local)] * (len(texts) + 40)


def test_invalid_time_is_null():
    texts = [*split_examples(INVALID), "", None]
    assert {text: parse_texts(text)[0][0] for text in texts} == dict.fromkeys(texts)


@pytest.mark.parametrize("template", ["2026-10-24T23:30:17.{}Z", "24.10.2026 23:30:17,{}", "1792884617.{}"])
def test_fractional_seconds_are_retained(template):
    result = parse_texts(*(template.format(fraction) for fraction in ("5", "29", "000001", "123456")))
    assert [time - INSTANT for time, _ in result] == [timedelta(microseconds=n) for n in (500_000, 290_000, 1, 123_456)]


def test_localized_month_names_are_parsed():
    names = split_examples("janv.|févr.|Mär|abr|Mai|juin|juil.|août|set|ott|lis|Dez")
    assert [time.month for time, _ in parse_texts(*(f"05/{name}/2026:01:02:03 +0000" for name in names))] == [
        *range(1, 13)
    ]


def test_twelve_am_is_midnight_and_twelve_pm_is_noon():
    assert [time.hour for time, _ in parse_texts("10/24/2026 12:05 AM", "10/24/2026 12:05 PM")] == [0, 12]


def format_table(*days):
    return ["user,time,page", *(f"ann,{day} 10:00,/{index}" for index, day in enumerate(days))]


def test_ambiguous_date_order_raises_error(log_reader):
    with pytest.raises(AmbiguousDateError, match=r"access\.log.*01/02/2026 10:00.*day or the month first"):
        log_reader(format_table("01/02/2026", "03/03/2026"))


@pytest.mark.parametrize(("dates", "month"), [("day-first", 2), ("month-first", 1)])
def test_dates_option_resolves_ambiguous_order(log_reader, dates, month):
    assert log_reader(format_table("01/02/2026"), dates=dates).get_column("time")[0].month == month


@pytest.mark.parametrize(("last", "month"), [("13/12/2026", 2), ("12/13/2026", 1)])
def test_date_in_a_later_chunk_resolves_the_order(log_reader, small_chunks, last, month):
    result = log_reader(format_table(*["01/02/2026"] * 300, last))
    assert [time.month for time in result.get_column("time")] == [month] * 300 + [12]


def test_unambiguous_date_overrides_dates_option(log_reader):
    assert log_reader(format_table("01/02/2026", "12/13/2026"), dates="day-first").get_column("time")[0].month == 1


def test_conflicting_date_orders_raise_error(log_reader, small_chunks):
    with pytest.raises(AmbiguousDateError):
        log_reader(format_table("13/12/2026", *["01/02/2026"] * 300, "12/13/2026"))


def test_future_dates_are_unreadable(log_reader):
    now = datetime.now(UTC)
    instants = [now + timedelta(hours=14), now + timedelta(days=30), now.replace(year=2099, day=1)]
    result = log_reader([format_combined(Hit(time, "192.0.2.7", f"/{index}")) for index, time in enumerate(instants)])
    assert (result.get_column("url"), result.line_counts.by_reason) == (["/0"], {"FUTURE": 2})
