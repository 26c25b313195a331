"""Import logs into a site, which is created if it does not exist.

Lines that the site already has are counted as duplicates, so a growing or rotated log can be imported again and again.
"""

import argparse
import json
import os
import sys
import textwrap
from dataclasses import replace
from typing import TYPE_CHECKING

from webmine.core.base.errors import UserError
from webmine.core.base.outcomes import Reason
from webmine.core.logs.constants import DAY_FIRST, MONTH_FIRST
from webmine.core.logs.options import ParserOptions

if TYPE_CHECKING:
    from apps.ingestion.models import Import
    from apps.sites.models import Site


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE")
    parser.add_argument("paths", metavar="PATH", nargs="+", help="a file, a directory, or - for standard input")
    parser.add_argument("--json", action="store_true", help="print the counts as JSON")
    parser.add_argument("--dates", choices=(DAY_FIRST, MONTH_FIRST), help="how to parse a date such as 01/02/2026")
    parser.add_argument("--log-format", metavar="LINE", help="the server's custom LogFormat or log_format line")


def run(args: argparse.Namespace) -> None:
    # Polars reads this on import. Huge pages save page faults, but would keep a long-lived worker's memory resident.
    os.environ.setdefault("POLARS_THP", "1")
    from apps.ingestion.importing import import_paths, open_site_for_import
    from webmine.core.base.memory import reserve_heap
    from webmine.core.logs.times import AmbiguousDateError

    reserve_heap()
    overrides = {name: getattr(args, name) for name in ("dates", "log_format") if getattr(args, name)}
    with open_site_for_import(args.site) as site:
        parser_options = replace(ParserOptions.from_mapping(site.parser_options), **overrides)
        try:
            log_import = import_paths(site, args.paths, parser_options)
        except AmbiguousDateError as error:
            raise UserError(f"{error} Or give --dates {DAY_FIRST} or --dates {MONTH_FIRST}.") from None
    _print_file_notes(log_import)
    _print_quality_notes(site)
    counts = log_import.get_summary()
    if args.json:
        print(json.dumps(counts))
    else:
        print("\n".join(f"{name:<11}{count:>14,}" for name, count in counts.items()))


def _print_file_notes(log_import: Import) -> None:
    for file in log_import.files.exclude(note=""):
        print(f"{file.name}: {file.note}", file=sys.stderr)
    if expired_count := log_import.reasons.get(Reason.EXPIRED.name):
        print(f"Lines left out as older than the site's retention period: {expired_count:,}.", file=sys.stderr)


def _print_quality_notes(site: Site) -> None:
    from apps.ingestion.quality import load_quality_notes

    site.refresh_from_db()  # the import has updated `site.inferred_settings`
    for note in load_quality_notes(site):
        details = f"{note.impact}\nFix: {note.fix}\n{textwrap.indent(note.configuration, '  ')}".rstrip()
        print(f"Data quality: {note.summary}\n{textwrap.indent(details, '  ')}", file=sys.stderr)
