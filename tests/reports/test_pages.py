"""The goal, traffic and report pages and their downloads, on empty and unusual sites."""

import io
import re
import zipfile

import pytest

from apps.analysis.tables import get_tables
from apps.goals.tables import BREAKDOWN_TABLES
from apps.ingestion.importing import import_paths
from tests.browser.helpers import format_log_line

MARKUP = "<img/src=x>"


def list_page_urls(site):
    goal = site.goals.create(name=f"../{MARKUP}", steps=f"/* > /{MARKUP}")
    paths = [
        *("traffic/?", f"traffic/page/?page=/{MARKUP}&", "traffic/actions/?", "traffic/sources/sources/?"),
        *("traffic/sources/campaigns/?", "goals/?", "goals/choices/?", f"goals/funnel/?steps=/{MARKUP}%0A/a&"),
        *(f"goals/{goal.pk}/?show={breakdown}&" for breakdown in BREAKDOWN_TABLES),
        *("reports/?", "reports/report.html?", "reports/mail/?", "reports/api/?"),
    ]
    return [f"/sites/{site.pk}/{path}" for path in paths]


def build_markup_log():
    pages = [f"/?utm_campaign={MARKUP}&utm_source==1%2B1", f"/{MARKUP}", "/a"]
    return "".join(
        format_log_line(page, 1 + client % 2, minute, client)
        for client in range(1, 13)
        for minute, page in enumerate(pages)
    )


@pytest.mark.parametrize(
    ("file", "text", "query"),
    [
        (None, "", ""),
        ("access.log", build_markup_log(), ""),
        ("access.log", build_markup_log(), "since=2030-01-01"),
        ("access.log", build_markup_log(), "by=section&profile=none"),
        ("visits.seq", f"/a /{MARKUP}\n/a\n" * 6, ""),
    ],
    ids=["no log", "markup", "empty period", "segment", "sequences"],
)
def test_every_page_and_table_renders_and_escapes_markup(admin_client, api_client, site, tmp_path, file, text, query):
    if file:
        (tmp_path / file).write_text(text)
        import_paths(site, [tmp_path / file])
    pages = list_page_urls(site)
    archive = zipfile.ZipFile(io.BytesIO(admin_client.get(f"/sites/{site.pk}/reports/tables.zip?{query}").getvalue()))
    notes = archive.read("README.txt").decode()
    assert all(name in notes and ".." not in name for name in archive.namelist()[:-1])
    assert len(archive.namelist()) + notes.count("was left out:") == len(get_tables()) + 1
    assert ",=1" not in "," + archive.read("sources.csv").decode().replace("\n", ",")
    for page in pages:
        response = admin_client.get(page + query)
        assert response.status_code == 200, page
        assert MARKUP not in response.text, page
    api = api_client()
    for name in archive.namelist()[:-1]:
        if "/" not in name:
            assert (
                "rows"
                in api.get(f"/api/v1/sites/{site.pk}/tables/{name[:-4]}?{query * (name != 'programs.csv')}").json()
            )


@pytest.mark.parametrize("day_count", [1, 2])
def test_every_listed_table_can_be_downloaded(admin_client, site, tmp_path, day_count):
    (tmp_path / "access.log").write_text(
        "".join(format_log_line("/a", 1 + client % day_count, 0, client) for client in range(1, 13))
    )
    import_paths(site, [tmp_path / "access.log"])
    links = re.findall(r'href="([^"]+\.csv)"', admin_client.get(f"/sites/{site.pk}/reports/").text)
    assert any(link.endswith("/changes.csv") for link in links) == (day_count > 1)
    assert {admin_client.get(link).status_code for link in links} == {200}


def test_goals_are_created_validated_updated_and_deleted(admin_client, site):
    goals_url = f"/sites/{site.pk}/goals"
    goal_url = admin_client.post(f"{goals_url}/add/", {"steps": " /cart \r\n\r\n(post)  /pay", "name": "Paid"}).url
    assert site.goals.get().steps == "/cart > (post) /pay"
    assert "Nothing in the logs matches" in admin_client.get(goal_url).text
    for form_data, expected_message in [({"steps": "/a", "name": "Paid"}, "already"), ({"steps": " "}, "needs a page")]:
        response = admin_client.post(f"{goals_url}/add/", form_data)
        assert response.status_code == 400
        assert expected_message in response.text
    admin_client.post(f"{goal_url}save/", {"steps": "/thanks"})
    assert list(site.goals.values_list("name", "steps")) == [("/thanks", "/thanks")]
    admin_client.post(f"{goal_url}delete/")
    assert not site.goals.exists()


def test_table_reflects_a_new_import(admin_client, site, tmp_path):
    for day in (1, 2):
        (tmp_path / "access.log").write_text(format_log_line("/", day))
        import_paths(site, [tmp_path / "access.log"])
        assert f"\n/,{day},".encode() in admin_client.get(f"/sites/{site.pk}/traffic/?csv=pages").getvalue()


def test_post_precedes_its_redirect_target_in_a_funnel(admin_client, site, tmp_path):
    lines = [
        format_log_line("/form"),
        format_log_line("/send", minute=1, method="POST", status=303),
        format_log_line("/thanks", minute=1),
    ]
    (tmp_path / "access.log").write_text("".join(lines))
    import_paths(site, [tmp_path / "access.log"])
    funnel = admin_client.get(f"/sites/{site.pk}/goals/funnel/", {"steps": "/form\n(post) /send\n/thanks"})
    assert funnel.context["table"].frame["sessions"].to_list() == [1, 1, 1]
