"""Print one of a site's tables as CSV: its pages, sources, goals and more.

Without TABLE, it lists the tables.
"""

import argparse
import sys
import tempfile
from pathlib import Path

from webmine.cli.options import check_output_is_redirected, parse_key_values


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE")
    parser.add_argument("table", metavar="TABLE", nargs="?")
    parser.add_argument("settings", metavar="NAME=VALUE", nargs="*", help="as in since=2026-01-31 or goal=Purchase")
    parser.add_argument("--parquet", action="store_true", help="print Parquet, which keeps the types, instead of CSV")


def run(args: argparse.Namespace) -> None:
    import polars as pl

    from apps.analysis.tables import get_tables, resolve_table
    from apps.sites.models import get_site_by_name
    from apps.sites.permissions import Scope
    from webmine.core.base.csv_export import convert_to_text

    site = get_site_by_name(args.site)
    if args.table is None:
        print("\n".join(f"{name:<16}{definition.description}" for name, definition in get_tables().items()))
        return
    values = parse_key_values(args.settings)
    definition = resolve_table(args.table, values, Scope.SETUP)
    if not args.parquet:
        sys.stdout.writelines(definition.iter_csv(site, values, _print_warning))
        return
    check_output_is_redirected("table.parquet")
    with tempfile.TemporaryDirectory() as directory:  # Polars writes one file from several, but cannot append to it
        paths = []
        for index, frame in enumerate(definition.iter_frames(site, values, _print_warning)):
            paths.append(Path(directory, f"{index}.parquet"))
            convert_to_text(frame).write_parquet(paths[-1])
        pl.scan_parquet(paths, glob=False).sink_parquet(sys.stdout.buffer)


def _print_warning(text: str) -> None:
    print(f"Warning: {text}", file=sys.stderr)
