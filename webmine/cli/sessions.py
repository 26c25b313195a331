"""Print a site's sessions as CSV, ordered by start time."""

import argparse
import sys
from collections.abc import Iterator
from functools import partial

from webmine.cli.options import add_segment_option, parse_key_values


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE")
    add_segment_option(parser)


def run(args: argparse.Namespace) -> None:
    from apps.analysis.batches import iter_csv_in_batches
    from apps.analysis.sessions import load_sessions
    from apps.sites.models import get_site_by_name
    from webmine.core.base.csv_export import iter_csv_chunks
    from webmine.core.segments.segment import Segment
    from webmine.core.sessions.queries import add_route_column

    site = get_site_by_name(args.site)

    def render_csv(segment: Segment) -> Iterator[str]:
        sessions = load_sessions(site, segment)
        return iter_csv_chunks(
            sessions.attributes.select("start").with_row_index(), partial(add_route_column, sessions)
        )

    segment = Segment.from_mapping_strict(parse_key_values(args.segment))
    sys.stdout.writelines(iter_csv_in_batches(site, segment, render_csv))
