"""A table has the same values on its page, in its CSV, in the zip, from a command and from the API."""

import csv
import io
import re
import zipfile
from urllib.parse import urlencode

import pytest

from apps.analysis.tables import get_tables
from apps.goals.tables import BREAKDOWN_TABLES
from apps.ingestion.importing import import_paths
from apps.reports.archive import is_goal_table
from tests.sessions.synthetic_traffic import FIREFOX, HOUR, Hit, simulate_visit, write_log

SEGMENT = {"since": "2026-02-17", "device": "phone"}
# For each table: the page that shows it, and its name on that page.
TABLE_PAGES = {
    "pages": ("traffic/?", "pages"),
    "actions": ("traffic/actions/?", "actions"),
    **{
        name: (f"traffic/sources/{name}/?", name)
        for name in (
            "channels",
            "sources",
            "campaigns",
            "landings",
            "devices",
            "browsers",
            "systems",
            "countries",
            "search-terms",
            "site-searches",
        )
    },
    "goals": ("goals/?", "goals"),
    **{f"goal-{breakdown}": (f"goals/{{goal}}/?show={breakdown}&", breakdown) for breakdown in BREAKDOWN_TABLES},
    "goal-funnel": ("goals/{goal}/?", "funnel"),
    "findings": ("findings/?", "findings"),
    "errors": ("findings/errors/?", "errors"),
    "trails": ("trails/?", "trails"),
    "profiles": ("profiles/?", "profiles"),
    "sessions": ("sessions/?sessions.sort=start&", "sessions"),
}
COUNT_COLUMNS = ("sessions", "views", "reached", "observed", "times")


def read_text(response):
    assert response.status_code == 200, response.getvalue()
    return response.getvalue().decode("utf-8-sig")


def parse_csv(text):
    return list(csv.DictReader(io.StringIO(text)))


def get_table_settings(name):
    segment = {
        key: value for key, value in SEGMENT.items() if key in {setting.name for setting in get_tables()[name].settings}
    }
    return segment | ({"goal": "Purchase"} if is_goal_table(get_tables()[name]) else {})


def format_cell(value):
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case list():
            return " > ".join(value)
        case float():
            return pytest.approx(value)
    return str(value)


def assert_rows_equal(json_rows, csv_rows):
    for json_row, csv_row in zip(json_rows, csv_rows, strict=True):
        parsed_row = {key: float(text) if isinstance(json_row[key], float) else text for key, text in csv_row.items()}
        assert parsed_row == {key: format_cell(value) for key, value in json_row.items()}


def find_first_row_integers(page, table):
    """Return the integers in the first row of `table` in the HTML `page`."""
    row = re.search(rf'id="table-{table}".*?<tbody>\s*<tr>(.*?)</tr>', page, re.S)[1]
    return {number.replace(",", "") for number in re.findall(r">\s*([\d,]+)\s*<", row)}


def simulate_searches():
    """Return visits by phone on 28 February with a shared search term and response times, which the shop lacks."""
    agent, source = FIREFOX.replace("X11; Linux x86_64", "Android 15; Mobile"), "https://www.bing.com/search?q=beans"
    visits = (
        simulate_visit(f"193.0.6.{hour}", -hour * HOUR, ["/", "/search?q=decaf"], source=source, agent=agent)
        for hour in range(1, 7)
    )
    return [str(hit).replace("\n", " rt=0.120\n") for visit in visits for hit in visit]


def test_every_table_is_consistent_across_outputs(shop, admin_client, api_client, tmp_path):
    login_attempt = Hit("192.0.2.1", -HOUR, "/wp-login.php", method="POST")
    import_paths(shop, [write_log(tmp_path / "searches.log", [*simulate_searches(), login_attempt])])
    api, site_url, goal = api_client(), f"/sites/{shop.pk}", shop.goals.get().pk
    archive = zipfile.ZipFile(io.BytesIO(admin_client.get(f"{site_url}/reports/tables.zip", SEGMENT).getvalue()))
    for name in get_tables():
        if name in ("changes", "movers", "shifts", "quality"):  # they have tests of their own
            continue
        settings = get_table_settings(name)
        csv_text = read_text(admin_client.get(f"{site_url}/reports/tables/{name}.csv", settings))
        rows = parse_csv(csv_text)
        assert rows, name
        member = name.replace("goal-", f"goal-{goal}-purchase/")
        assert archive.read(f"{member}.csv").decode("utf-8-sig") == csv_text, name
        assert read_text(api.get(f"/api/v1{site_url}/tables/{name}", {**settings, "format": "csv"})) == csv_text, name
        body = api.get(f"/api/v1{site_url}/tables/{name}", {**settings, "limit": 100_000}).json()
        assert body["total"] == len(rows)
        assert_rows_equal(body["rows"], rows)
        if name in TABLE_PAGES:
            if name == "trails":  # the page lists trails of several pages first
                rows.sort(key=lambda row: row["length"] == "1")
            path, table = TABLE_PAGES[name]
            url = f"{site_url}/{path.format(goal=goal)}{urlencode(SEGMENT)}"
            page_rows = parse_csv(read_text(admin_client.get(f"{url}&csv={table}")))
            assert page_rows == [{key: row[key] for key in page_rows[0]} for row in rows], name
            count = next(column for column in COUNT_COLUMNS[name == "goals" :] if column in rows[0])
            assert name == "profiles" or rows[0][count] in find_first_row_integers(
                read_text(admin_client.get(url)), table
            ), name


def test_commands_match_the_api(webmine, shop, api_client):
    api, tables = api_client(), f"/api/v1/sites/{shop.pk}/tables"
    for command, table in [
        (
            ["table", "example", "goal-sources", "goal=Purchase", "device=phone"],
            "goal-sources?goal=Purchase&device=phone&",
        ),
        (["profiles", "example"], "profiles?"),
        (["findings", "example"], "findings?"),
        (["trails", "example", "--support", "0.02"], "trails?support=0.02&walkers=0&fold=false&"),
    ]:
        stdout = webmine(*command).stdout
        assert parse_csv(stdout)
        assert stdout == read_text(api.get(f"{tables}/{table}format=csv"))
    report = webmine("report", "example", "device=phone").stdout
    assert report == read_text(api.get(f"/api/v1/sites/{shop.pk}/report.html?device=phone"))


def test_changes_are_consistent_across_outputs(webmine, shop, admin_client, api_client):
    page = f"/sites/{shop.pk}/changes/?before.channel=direct&after.channel=search&csv=changes"
    command = ["changes", "example", "--before-segment", "channel=direct", "--after-segment", "channel=search"]
    sides = {"before_segment": "channel=direct", "after_segment": "channel=search"}
    rows = parse_csv(webmine(*command).stdout)
    assert rows
    assert parse_csv(read_text(admin_client.get(page))) == rows
    assert_rows_equal(api_client().get(f"/api/v1/sites/{shop.pk}/tables/changes", sides).json()["rows"], rows)
