"""Print a site's profiles as CSV, largest first.

Options override the site's profile settings, for this command only.
"""

import argparse
import sys

from webmine.cli.options import add_parameter_options, add_segment_option, get_parameter_values, parse_key_values
from webmine.core.profiles.parameters import ProfileParameters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE")
    output_options = parser.add_mutually_exclusive_group()
    output_options.add_argument(
        "--assignments", action="store_true", help="print every session with its profile instead"
    )
    output_options.add_argument("--timeline", choices=("hour", "day", "week"), help="print the timeline instead")
    add_segment_option(parser)
    add_parameter_options(parser, ProfileParameters)


def run(args: argparse.Namespace) -> None:
    from apps.analysis.assignments import load_assignments
    from apps.analysis.models import get_profile_parameters
    from apps.sites.models import get_site_by_name
    from webmine.core.base.csv_export import iter_csv_chunks
    from webmine.core.segments.segment import Segment

    site, segment = get_site_by_name(args.site), Segment.from_mapping_strict(parse_key_values(args.segment))
    overrides = get_parameter_values(args, ProfileParameters)
    parameters = ProfileParameters.from_mapping(get_profile_parameters(site).to_dict() | overrides)
    assignments = load_assignments(site, parameters)
    if args.assignments:
        chunks = assignments.iter_assignment_csv(segment)
    elif args.timeline:
        chunks = iter_csv_chunks(assignments.build_timeline(segment, args.timeline))
    else:
        chunks = iter_csv_chunks(assignments.build_profile_table(segment))
    sys.stdout.writelines(chunks)
