"""An import over a limit raises `UserError` and changes nothing. `benchmarks/limits.py` tests the real sizes."""

import pytest

from apps.analysis.sessions import load_sessions
from apps.ingestion.importing import import_paths
from apps.ingestion.uploads import Upload
from tests.sessions.synthetic_traffic import DAY, shift_hits, simulate_visit, simulate_visitors, write_log
from webmine.core.base import limits
from webmine.core.base.errors import UserError

VISIT = simulate_visit("10.0.7.1", 0, ["/a", "/b"])


@pytest.mark.parametrize(
    ("limit", "value", "files", "message"),
    [
        ("MAX_IMPORT_FILES", 2, {"a": VISIT, "b": VISIT, "c": VISIT}, "at most 2 files"),
        ("MAX_SITE_DAYS", 2, {"a": shift_hits(VISIT, DAY) + shift_hits(VISIT, 2 * DAY)}, "over 2 days"),
        ("MAX_DAY_REQUESTS", 7, {"a": simulate_visit("10.0.7.2", 0, ["/c", "/d"])}, "2026-03-01 has over 7 requests"),
        ("MAX_SITE_PAGES", 5, {"a": simulate_visitors(20)}, "over 5 pages"),
        ("MAX_SESSION_EVENTS", 3, {"a": simulate_visit("10.0.7.1", 100, ["/c", "/d"])}, "over 3 views"),
        ("MAX_SEQUENCE_VIEWS", 3, {"a.seq": ["a b\n", "c d\n"]}, "over 3 views"),
    ],
)
def test_import_over_a_limit_is_rejected(site, tmp_path, monkeypatch, limit, value, files, message):
    monkeypatch.setattr(limits, limit, value)
    import_paths(site, [write_log(tmp_path / "first", VISIT)])
    with pytest.raises(UserError, match=message):
        import_paths(site, [write_log(tmp_path / name, lines) for name, lines in files.items()])
    site.refresh_from_db()
    assert load_sessions(site).format_routes().to_list() == ["/a > /b"]
    assert site.imports.count() == site.request_blocks.count() == 1


def test_upload_over_the_size_limit_is_rejected():
    with pytest.raises(UserError, match="at most 200"):
        Upload.begin("owner", f'[["a", {limits.MAX_UPLOAD_BYTES}, 0], ["b", 1, 0]]'.encode())
