"""Tables exported by spreadsheets and analytics tools."""

import pytest

from tests.logs.helpers import join_lines

ROWS = [
    ("ann", "2026-10-24 23:30:17", "/a"),
    ("bob b", "2026-10-24 23:31:00", "/b"),
    ("ann", "2026-10-25 00:00:00", "/c"),
]


def format_table(row, header="{},{},{}", title_lines=()):
    header = header.format("Visitor", "Date Time", "Page")
    return [*title_lines, header, *(row.format(*cells, *cells[1].split()) for cells in ROWS)]


TABLES = {
    **{
        name: format_table(row, row)
        for name, row in {"commas": "{},{},{}", "semicolons": "{};{};{}", "tabs": "{}\t{}\t{}"}.items()
    },
    "bars": format_table("{} | {} | {}", "{} | {} | {}"),
    "quoted": format_table('"{}","{}","{}"', '"{}","{}","{}"'),
    "spaced": format_table('{} , "{}", {} ', "{}, {} ,{}"),
    "reversed": format_table("{2},{1},{0}", "{2},{1},{0}"),
    "empty columns": format_table(",{},{},{},,", ",{},{},{},,"),
    "titles": format_table(
        "{},{},{}", title_lines=["sep=,", '"Views, October",,', "Exported 2026-10-31 08:00,,", ",,", ""]
    ),
    "a commented header": format_table("{},{},{}", "# {},{},{}"),
    "date and time apart": format_table("{0},{3},{4},{2}", "user_id,date,time,url"),
    "line breaks": format_table('{},{},"one, ""two""\n\nthree",{}', "{},{},Note,{}"),
    "a stray quote": format_table('{}\t{}\t5" disk\t{}', "{}\t{}\tNote\t{}"),
    "other names": format_table("{},{},{},Home", "anonymous_id,event_timestamp,page_path,page_title"),
    "German": format_table("{};{};{}", "Besucher;Zeitstempel;Seite"),
    "a user beside the site": format_table("{},example.org,{},{}", "user,host,time,url"),
}


def summarize_views(result):
    visitors = result.get_column("person")
    times = [f"{time:%Y-%m-%d %H:%M:%S}" for time in result.get_column("time")]
    return [visitors.index(visitor) for visitor in visitors], times, result.get_column("url")


EXPECTED = ([0, 1, 0], [row[1] for row in ROWS], ["/a", "/b", "/c"])


@pytest.mark.parametrize("name", TABLES)
def test_every_dialect_gives_the_same_views(log_reader, name):
    result = log_reader([*TABLES[name], ",,"])
    assert summarize_views(result) == EXPECTED
    assert set(result.line_counts.by_reason) <= {"HEADING", "BLANK"}


def test_rows_with_line_breaks_may_cross_chunks(log_reader, small_chunks):
    rows = ['u,2026-10-24 23:30:17,"' + "line\n" * (n % 9) + f'",/{n}' for n in range(200)]
    assert sorted(log_reader(["user,time,note,page", *rows]).get_column("url")) == sorted(f"/{n}" for n in range(200))


def test_unclosed_quote_loses_only_its_row(log_reader):
    lines = TABLES["quoted"]
    result = log_reader([*lines[:2], '"cy","2026-10-24 23:30:18","/cut', *lines[2:]])
    assert summarize_views(result) == EXPECTED
    assert result.line_counts.by_reason["NO_REQUEST"] == 1


def test_second_header_may_change_the_columns(log_reader):
    assert summarize_views(log_reader(TABLES["commas"][:3] + TABLES["reversed"][::3])) == EXPECTED


def test_row_without_visitor_is_skipped(log_reader):
    assert summarize_views(log_reader([*TABLES["commas"], ",2026-10-24 23:30:18,/x"])) == EXPECTED


def test_sample_of_invalid_row_is_redacted(log_reader):
    result = log_reader([*TABLES["commas"], "carol,yesterday,/x"])
    assert result.line_counts.samples["BAD_TIME"] == ["…,…,/x"]


def test_host_is_the_client_in_a_table_without_visitor(log_reader):
    result = log_reader(["host\tlogname\ttime\turl\tresponse", "h1.example.net\t-\t807256800\t/a\t404"])
    assert result.requests.select("host", "status", "person").row(0) == (None, 404, None)
    assert result.get_column("address") != [0]


def test_header_may_declare_utc(log_reader):
    assert set(log_reader(format_table("{},{},{}", "Visitor,Time (UTC),Page")).get_column("local")) == {False}
    assert set(log_reader(TABLES["commas"]).get_column("local")) == {True}


def test_columns_can_be_overridden_by_name_or_number(log_reader):
    lines = format_table("{},{},{}", "wer,wann,wo")
    assert summarize_views(log_reader(lines, visitor_column="Wer", time_column="2", page_column="wo")) == EXPECTED
    assert summarize_views(log_reader(lines[1:], visitor_column="1", time_column="2", page_column="3")) == EXPECTED


def test_rejection_names_the_unusable_column(log_reader):
    assert "for the visitor" in log_reader(format_table("{},{},{}", "wer,time,page")).rejections[0]
    assert "times cannot be read" in log_reader(["user,time,page", "ann,2026-10-24,/a"]).rejections[0]


def test_header_without_rows_is_accepted(log_reader):
    assert log_reader(join_lines(TABLES["commas"][:1])).rejections == []


def test_rejection_names_a_missing_or_empty_visitor_column(log_reader):
    assert "for the visitor" in log_reader(["time,page", "2026-10-24 23:30:17,/a"]).rejections[0]
    assert "has a visitor" in log_reader(["user,time,page", ",2026-10-24 23:30:17,/a"]).rejections[0]


def test_visitor_ids_are_unicode_normalized(log_reader):
    result = log_reader(["user,time,page", "zo\u00eb,2026-10-24 23:30:17,/a", "zoe\u0308,2026-10-24 23:30:18,/b"])
    assert len(set(result.get_column("person"))) == 1


@pytest.mark.parametrize("placeholder", ["NULL", "\\N", "0", "(not set)", "None", "NaN", "#N/A", "undefined"])
def test_placeholder_is_not_a_visitor(log_reader, placeholder):
    rows = [f"{placeholder},{','.join(row)}" for row in ROWS]
    result = log_reader(["user_id,session_id,time,url", *rows, f"{placeholder},{placeholder},2026-10-25 01:00:00,/x"])
    assert summarize_views(result) == EXPECTED
    assert result.line_counts.by_reason["NO_REQUEST"] == 1


@pytest.mark.parametrize(
    ("title", "view", "other"),
    [
        ("event_name", "page_view", "view_item"),
        ("event", "$pageview", "$pageleave"),
        ("event_type", "[Amplitude] Page Viewed", "Add to cart"),
        ("event_name", "", "signup"),
        ("type", "page", "track"),
        ("type", "article", "outlink"),
    ],
)
def test_only_page_view_events_are_requests(log_reader, title, view, other):
    rows = [f"{','.join(row)},{event}" for row in ROWS for event in (view, other)]
    result = log_reader([f"user,time,page,{title}", *rows, f"ann,2026-10-25 01:00:00,,{other}"])
    assert summarize_views(result) == EXPECTED
    assert result.line_counts.by_reason == {"HEADING": 1, "EVENT": 4}


@pytest.mark.parametrize("title", ["{field} (actionDetails {index})", "actionDetails_{index}_{field}"])
def test_every_action_of_a_matomo_visit_is_read(log_reader, title):
    titles = [title.format(field=field, index=n) for n in range(400) for field in ("type", "url", "timestamp", "title")]
    actions = ['action,/a,1792884617,"A, a"', "outlink,https://example.net/,1792884618,", "action,/b,1792884619,B"]
    rows = [f"v1,https://t.co/,{','.join(actions)}{',' * 4 * 397}", f"v2,,action,/c,1792884620,C{',' * 4 * 399}"]
    result = log_reader([f"visitorId,referrerUrl,{','.join(titles)}", *rows])
    assert (summarize_views(result)[0], result.get_column("url")) == ([0, 0, 2], ["/a", "/b", "/c"])
    assert result.get_column("referrer") == ["https://t.co/", None, ""]
    assert result.line_counts.by_reason == {"HEADING": 1, "EVENT": 1}


@pytest.mark.parametrize("overrides", [("wer", "wann", "wo"), ("3", "1", "2"), ("7", "8", "9")])
def test_overrides_for_another_table_are_ignored(log_reader, overrides):
    options = dict(zip(("visitor_column", "time_column", "page_column"), overrides, strict=True))
    assert summarize_views(log_reader(TABLES["commas"], **options)) == EXPECTED


def test_unusual_column_names_are_resolved_by_values(log_reader):
    rows = [f"r{n},{path},{time},{'u1' if user == 'ann' else 'u2'},12" for n, (user, time, path) in enumerate(ROWS)]
    assert summarize_views(log_reader(["Views", "nr,wo,wann,wer,dauer", *rows])) == EXPECTED


def test_ambiguous_values_are_not_guessed(log_reader):
    rows = [f"{path},/from,{time},{'u1' if user == 'ann' else 'u2'}" for user, time, path in ROWS]
    assert "is not an access log" in log_reader(["wo,woher,wann,wer", *rows]).rejections[0]


def test_rejection_names_missing_page_view_events(log_reader):
    assert (
        "none of its events is a page view"
        in log_reader(format_table("{},{},{},signup", "{},{},{},event")).rejections[0]
    )


def test_row_may_start_with_a_spreadsheet_error(log_reader):
    assert summarize_views(log_reader(format_table("#DIV/0!,{},{},{}", "ratio,{},{},{}"))) == EXPECTED
