"""Print every maximal trail of a site as CSV, the most probable first.

With no thresholds, the suggested ones are used. With only δ, θ is 1/n for n pages.
"""

import argparse
import sys
from dataclasses import dataclass

from webmine.cli.options import add_parameter_options, add_segment_option, get_parameter_values, parse_key_values
from webmine.core.base.parameters import define_setting
from webmine.core.trails.parameters import FOLD_HELP, TrailFilter, TrailParameters


@dataclass(frozen=True)
class CommandTrailFilter(TrailFilter):
    """Unlike the dashboard, the command filters out no trails by default."""

    walkers: int = define_setting(
        0, "Minimum visitors", "Truncate each trail to the part that this many visitors followed.", low=0, high=10**9
    )
    fold: bool = define_setting(False, "Fold repeats", FOLD_HELP)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("site", metavar="SITE")
    add_segment_option(parser)
    add_parameter_options(parser, TrailParameters)
    add_parameter_options(parser, CommandTrailFilter)


def run(args: argparse.Namespace) -> None:
    from apps.sites.models import get_site_by_name
    from apps.trails.analyses import get_index
    from webmine.core.base.csv_export import iter_csv_chunks
    from webmine.core.segments.segment import Segment
    from webmine.core.trails.filtering import filter_trails

    parameters = TrailParameters.from_mapping(get_parameter_values(args, TrailParameters))
    trail_filter = CommandTrailFilter.from_mapping(get_parameter_values(args, CommandTrailFilter))
    segment = Segment.from_mapping_strict(parse_key_values(args.segment))
    index = get_index(get_site_by_name(args.site), segment, parameters.order)
    trails = filter_trails(index.mine_trails(parameters), trail_filter).trails
    metadata = trails.metadata
    print(
        f"{len(trails):,} trails in {metadata.sessions:,} sessions, "
        f"at θ = {metadata.support:g}, δ = {metadata.confidence:g} "
        f"and order {metadata.order}, in {metadata.operations:,} operations",
        file=sys.stderr,
    )
    sys.stdout.writelines(iter_csv_chunks(trails.build_table(trail_filter.rank)))
