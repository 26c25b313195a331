"""Print a site's report as one HTML file, or all of its tables as a zip or an Excel workbook."""

import argparse
import sys

from webmine.cli.options import check_output_is_redirected, parse_key_values


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE")
    parser.add_argument("filters", metavar="NAME=VALUE", nargs="*", help="a segment filter, as in since=2026-01-31")
    group = parser.add_mutually_exclusive_group()
    group.add_argument("--zip", action="store_true", help="print every table as CSV, in one zip")
    group.add_argument("--xlsx", action="store_true", help="print every table, in one Excel workbook")
    group.add_argument("--note", metavar="TEXT", help="replace the site's saved note in this report")


def run(args: argparse.Namespace) -> None:
    from apps.reports.archive import stream_zip
    from apps.reports.document import Report
    from apps.sites.models import get_site_by_name
    from apps.sites.permissions import Scope
    from webmine.core.segments.segment import Segment

    site, segment = get_site_by_name(args.site), Segment.from_mapping_strict(parse_key_values(args.filters))
    check_output_is_redirected("tables.zip" if args.zip else "tables.xlsx" if args.xlsx else "report.html")
    if args.zip:
        sys.stdout.buffer.writelines(stream_zip(site, segment, Scope.SETUP))
    elif args.xlsx:
        from apps.reports.workbook import build_workbook

        sys.stdout.buffer.write(build_workbook(site, segment, Scope.SETUP))
    else:
        sys.stdout.buffer.write(Report(site, segment, args.note).render_html().encode())
