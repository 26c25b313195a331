"""Print a site's findings (what to fix) as CSV, the most harmful first and the resolved last."""

import argparse
import sys

from webmine.cli.options import add_segment_option, parse_key_values


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE")
    add_segment_option(parser)


def run(args: argparse.Namespace) -> None:
    from apps.findings.results import load_findings
    from apps.sites.models import get_site_by_name
    from webmine.core.base.csv_export import iter_csv_chunks
    from webmine.core.segments.segment import Segment

    site, segment = get_site_by_name(args.site), Segment.from_mapping_strict(parse_key_values(args.segment))
    sys.stdout.writelines(iter_csv_chunks(load_findings(site, segment)))
