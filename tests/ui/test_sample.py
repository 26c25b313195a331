from datetime import date

from apps.analysis.sessions import load_sessions
from apps.ingestion.importing import import_paths
from webmine.core.base.outcomes import Outcome
from webmine.core.sample.generator import generate_sample_log
from webmine.core.segments.segment import Segment


def test_sample_log_contains_its_planted_patterns(site, tmp_path):
    log = tmp_path / "access.log"
    log.write_text(generate_sample_log(date(2026, 2, 25)))  # from 1 January
    line_counts = import_paths(site, [log]).line_counts
    site.refresh_from_db()

    def count_landings(page, **period):
        return len(load_sessions(site, Segment(landing=page, **period)))

    assert line_counts.count_outcome(Outcome.UNREADABLE) == 0
    assert line_counts.count_outcome(Outcome.CRAWLERS) == log.read_text().count("bot.htm")
    assert "/gear/hand-grinder-classic" in line_counts.samples["NOT_FOUND"][0]
    assert count_landings("/gifts", until=date(2026, 1, 20)) == 0 < count_landings("/gifts")
    assert count_landings("/recipes/cold-brew", since=date(2026, 1, 22)) == 0 < count_landings("/recipes/cold-brew")
    assert len(load_sessions(site, Segment(through="/ > /help > /help/shipping > /orders/track"))) > 500
