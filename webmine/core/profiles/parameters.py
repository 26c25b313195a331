"""The parameters of profile mining."""

from dataclasses import dataclass

from webmine.core.base import limits
from webmine.core.base.parameters import Parameters, define_setting


@dataclass(frozen=True)
class ProfileParameters(Parameters):
    profiles: int | None = define_setting(
        None,
        "Profiles",
        "The maximum number of profiles, besides those that you named. If empty, it is chosen from the data.",
        low=1,
        high=100,
    )
    min_visitors: int = define_setting(
        5, "Minimum visitors", "A profile with fewer visitors is not shown.", low=1, high=1_000_000, advanced=True
    )
    cells: int = define_setting(
        100,
        "Cells",
        "The number of paths that the network holds at once.",
        low=2,
        high=limits.MAX_CELLS,
        advanced=True,
    )
    neighbours: int = define_setting(
        5,
        "Neighbours (K)",
        "How many nearest cells are stimulated with an activated cell.",
        low=0,
        high=50,
        advanced=True,
    )
    activation: float = define_setting(
        0.6,
        "Activation (w_min)",
        "How strongly a session must match a cell. A session that activates none becomes a new cell.",
        low=0.01,
        high=0.99,
        advanced=True,
    )
    memory: int = define_setting(
        100,
        "Memory (τ)",
        "The number of sessions in which a cell's stimulation decays to 37%.",
        low=2,
        high=1_000_000,
        advanced=True,
    )
    token_weight: float = define_setting(
        0.8,
        "Token weight",
        "How much of two pages' similarity comes from their URLs. The rest comes from the interest shown in them.",
        low=0.67,
        high=1,
        advanced=True,
    )
    sharpness: int = define_setting(
        3,
        "Sharpness",
        "The exponent of URL similarity. At 1, pages in one directory count as nearly the same.",
        low=1,
        high=10,
        advanced=True,
    )
    fit: float = define_setting(
        0.45,
        "Fit",
        "The minimum content similarity (cosine) to a cell or a topic at which a session starts in it.",
        low=0.05,
        high=1,
        advanced=True,
    )
    rounds: int = define_setting(
        3,
        "Rounds of reassignment",
        "How many times each session is retested against its profile’s pages and transitions. "
        "At 0, each stays with its nearest topic.",
        low=0,
        high=20,
        advanced=True,
    )
    seed: int = define_setting(
        1, "Seed", "The same seed gives the same profiles.", low=0, high=2**32 - 1, advanced=True
    )
