"""Print the trails, entries and exits that differ between two periods or segments, as CSV, one row for each cause.

By default, it compares the last week of the logs with the week before.
"""

import argparse
import sys
from urllib.parse import urlencode

from webmine.cli.options import add_segment_option, parse_key_values

SIDES = {"before": "first", "after": "second"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE")
    for side, ordinal in SIDES.items():
        parser.add_argument(
            f"--{side}",
            metavar="A..B",
            help=f"The {ordinal} period, as in 2026-01-01..2026-01-31. Both dates are inclusive.",
        )
        add_segment_option(parser, f"--{side}-segment", f"sessions on the {ordinal} side")
    add_segment_option(parser, subject="sessions on both sides")


def run(args: argparse.Namespace) -> None:
    from apps.findings.comparison import Comparison
    from apps.findings.sides import ComparisonSides
    from apps.sites.models import get_site_by_name
    from webmine.core.base.csv_export import iter_csv_chunks
    from webmine.core.segments.segment import Segment

    site = get_site_by_name(args.site)
    filters = (
        urlencode(parse_key_values(values), doseq=True) or None for values in (args.before_segment, args.after_segment)
    )
    sides = ComparisonSides(args.before, args.after, *filters)
    common_segment = Segment.from_mapping_strict(parse_key_values(args.segment))
    comparison = Comparison(site, *sides.get_segments(site, common_segment))
    print(
        f"{comparison.before_session_count:,} sessions before and {comparison.after_session_count:,} after",
        file=sys.stderr,
    )
    for warning in comparison.warnings:
        print(f"Warning: {warning}", file=sys.stderr)
    sys.stdout.writelines(iter_csv_chunks(comparison.table))
