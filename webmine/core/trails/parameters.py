"""The parameters of trail mining, filtering, flows and prefetching. Field names are URL and command-line options."""

from dataclasses import dataclass
from decimal import Decimal

from webmine.core.base import limits
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Parameters, define_setting

MAX_ORDER = 5
CLONED, AUTO = "cloned", "auto"
ORDERS = (*map(str, range(1, MAX_ORDER + 1)), CLONED)
MIN_VISITORS = 5  # for anything that is displayed as a pattern

ORDER_HELP = (
    "The number of previous pages that determine the next. “cloned” uses more only where they matter, "
    "and “auto” selects the order that predicts best."
)
PATTERN_HELP = "A page, or a pattern such as /docs/*."
FOLD_HELP = "Leave out trails that only repeat part of another."


@dataclass(frozen=True)
class TrailParameters(Parameters):
    """`support` is the paper's θ, `confidence` its δ, and `entry_weight` is 1 − a in π."""

    support: Decimal | None = define_setting(
        None, "Support θ", "Lower it to let trails start on less visited pages.", low=0, high=1
    )
    confidence: Decimal | None = define_setting(
        None, "Confidence δ", "Lower it to follow less likely steps, for longer trails.", low=0, high=1
    )
    order: str = define_setting("1", "Markov order", ORDER_HELP, choices=(*ORDERS, AUTO), advanced=True)
    entry_weight: Decimal = define_setting(
        Decimal(0),
        "Entry weight",
        "At 0 trails start on any view, at 1 only where sessions start.",
        low=0,
        high=1,
        advanced=True,
    )
    exits: bool = define_setting(False, "Show exits", "Let a trail end by leaving the site.", advanced=True)
    separate: bool = define_setting(
        False,
        "Separate thresholds",
        "Apply θ to the first page and δ to the steps, instead of their product to the whole trail.",
        advanced=True,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 in (self.support, self.confidence):
            raise UserError("Support θ and confidence δ must be above 0: at 0, every loop is an infinite trail.")
        max_decimals = limits.MAX_THRESHOLD_DECIMALS
        for setting in self.get_settings():
            value = getattr(self, setting.name)
            if isinstance(value, Decimal) and -int(value.as_tuple().exponent) > max_decimals:
                raise UserError(f"{setting.metadata.label} may have at most {max_decimals} decimal places.")


@dataclass(frozen=True)
class TrailFilter(Parameters):
    """Selects and sorts the mined trails for display. `walkers` is the minimum visitor count."""

    find: str | None = define_setting(None, "Search", "Text in the name of any of a trail's pages.")
    rank: str = define_setting(
        "probability",
        "Rank by",
        "Lift is how many times likelier a trail's steps were, on average, than by their pages' popularity alone.",
        choices=("probability", "observed", "length", "lift"),
    )
    focus: str | None = define_setting(None, "Focus", "The pages that every trail starts with, as /a > /b.")
    starts: str | None = define_setting(None, "Starts on", PATTERN_HELP, advanced=True)
    holds: str | None = define_setting(None, "Contains", PATTERN_HELP, advanced=True)
    ends: str | None = define_setting(None, "Ends on", PATTERN_HELP, advanced=True)
    shortest: int | None = define_setting(
        None, "Minimum pages", "Leave out shorter trails.", low=1, high=limits.MAX_TRAIL_LENGTH, advanced=True
    )
    longest: int | None = define_setting(
        None, "Maximum pages", "Leave out longer trails.", low=1, high=limits.MAX_TRAIL_LENGTH, advanced=True
    )
    walkers: int = define_setting(
        MIN_VISITORS,
        "Minimum visitors",
        "Show each trail as far as this many visitors followed it. At 0, also trails that were never observed.",
        low=0,
        high=10**9,
        advanced=True,
    )
    fold: bool = define_setting(True, "Fold repeats", FOLD_HELP, advanced=True)


@dataclass(frozen=True)
class PathParameters(Parameters):
    """`walkers` is the minimum visitor count, as in `TrailFilter`."""

    walkers: int = define_setting(
        MIN_VISITORS, "Minimum visitors", "Leave out paths that fewer visitors took.", low=0, high=10**9
    )


@dataclass(frozen=True)
class FlowParameters(Parameters):
    """Selects paths forward from `origin`, backward from `goal`, between both, or with neither from every entry."""

    origin: str | None = define_setting(
        None, "From page", "Where do they go from here? A page, or a path such as /a > /b."
    )
    goal: str | None = define_setting(None, "To page", "How do they get here? Fill in both for the paths between.")
    steps: int | None = define_setting(
        None, "Steps in the table", "The tree expands to any depth.", low=1, high=limits.MAX_TRAIL_LENGTH, advanced=True
    )


@dataclass(frozen=True)
class DropOffFilter(Parameters):
    """Selects the sessions that drop off a trail after `step`. `way` is the drop-off type."""

    step: int | None = define_setting(None, "Step", "The last step that the sessions completed.", low=1, high=10**6)
    way: str = define_setting(
        "left", "Drop-off type", "Whether they left the site or went elsewhere.", choices=("left", "elsewhere")
    )


@dataclass(frozen=True)
class PrefetchParameters(Parameters):
    """`guesses` is the maximum number of pages per rule, and `chance` their minimum probability."""

    guesses: int = define_setting(2, "Pages to fetch", "The maximum after each page view.", low=1, high=10)
    chance: float = define_setting(
        0.1, "Minimum probability", "Fetch a page only if it is this likely to be next.", low=0, high=1
    )
    order: str = define_setting(AUTO, "Markov order", ORDER_HELP, choices=(*ORDERS, AUTO))
    never: tuple[str, ...] = define_setting(
        (),
        "Never fetch",
        "Pages or patterns, one per line. Those that seem to log out, delete, unsubscribe or buy are never fetched.",
        advanced=True,
    )
