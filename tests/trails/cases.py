"""Sample sessions, Hypothesis strategies and builders for the trail tests. Each character of a string is a page."""

from hypothesis import settings
from hypothesis import strategies as st

from webmine.core.sessions.dataset import Sessions
from webmine.core.trails.miner import TrailMiner
from webmine.core.trails.parameters import ORDERS, TrailParameters

PAPER_SESSIONS = ["ABCB", "ACBCC", "BCB", "CAB"]
ORDER_STRATEGY = st.sampled_from([*ORDERS, "cloned"])
# Small counts produce ties, and large counts produce clones.
_ROUTE_AND_COUNT = st.tuples(st.text("ABCD", min_size=1, max_size=7), st.sampled_from([1, 1, 1, 2, 12]))
ROUTES_STRATEGY = st.lists(_ROUTE_AND_COUNT, min_size=1, max_size=8).map(
    lambda pairs: [route for route, count in pairs for _ in range(count)]
)
deterministic_settings = settings(derandomize=True, deadline=None, max_examples=80, database=None)


def build_miner(routes):
    return TrailMiner(Sessions.from_routes(routes))


def mine_routes(routes, **parameters):
    return build_miner(routes).mine_trails(TrailParameters.from_mapping(parameters))
