"""The table component and the formatting filters."""

import polars as pl
import pytest
from django.template.loader import render_to_string

from apps.analysis.tables import Column
from apps.ui.tables import Table
from apps.ui.templatetags.formatting import format_duration, format_percent

FRAME = pl.DataFrame({"page": ["/b", "/Á", "/<i>", None], "views": [5, 20, 1, 7]})
COLUMNS = [Column("page", "Page", "page"), Column("views", "Views", "bar")]


@pytest.fixture
def table(rf):
    return lambda query="": Table(rf.get(f"/x/?{query}"), "t", FRAME, COLUMNS, default_sort="-views", page_size=3)


def get_view_counts(table):
    return [cells[1].value for cells in table.rows]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("", [20, 7, 5]),
        ("t.page=2", [1]),
        ("t.page=99", [1]),
        ("t.page=x", [20, 7, 5]),
        ("t.sort=views", [1, 5, 7]),
        ("t.sort=-page", [20, 5, 1]),
        ("t.sort=unknown", [20, 7, 5]),
        ("t.q=á", [20]),
        ("t.q=(", []),
        ("other.q=b", [20, 7, 5]),
    ],
)
def test_query_selects_the_rows(table, query, expected):
    assert get_view_counts(table(query)) == expected


def test_sort_url_keeps_other_parameters_and_resets_the_page(table):
    assert [heading.sort_url for heading in table("device=phone&t.page=2").headings] == [
        "/x/?device=phone&t.sort=page",
        "/x/?device=phone&t.sort=views",
    ]


def test_csv_has_all_matching_rows(table):
    response = table("csv=t&t.q=/&t.page=2").render_partial()
    assert b"".join(response.streaming_content).decode("utf-8-sig") == "page,views\n/Á,20\n/b,5\n/<i>,1\n"


def test_cell_values_are_escaped(table):
    html = render_to_string("ui/table.html", {"table": table("t.q=<i>")})
    assert "/&lt;i&gt;" in html
    assert "<i>" not in html


def test_percentages_and_durations_are_formatted():
    shares = [0, 1e-9, 0.00012, 0.0312, 0.0999, 0.314, 0.999, 1, None]
    assert list(map(format_percent, shares)) == ["0%", "<0.001%", "0.012%", "3.1%", "10%", "31%", ">99%", "100%", "–"]
    assert list(map(format_duration, [0, 59, 61, 3600, -1])) == ["0s", "59s", "1m 01s", "1h 00m", "–"]
