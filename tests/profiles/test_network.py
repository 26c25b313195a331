"""The immune network against the oracle, and incremental training against a single pass."""

from dataclasses import replace
from io import BytesIO

import numpy as np
import pytest

from tests.profiles import oracle
from tests.profiles.synthetic_site import DAY_SECONDS, START_TIME, build_sessions, generate_visits
from webmine.core.profiles.alignment import build_matrix
from webmine.core.profiles.matching import compute_similarities
from webmine.core.profiles.network import MEMORY_CAPACITY, create_memory, create_network, record_wins, train_network
from webmine.core.profiles.parameters import ProfileParameters
from webmine.core.profiles.similarity import Routes, build_similarity_model, extract_routes
from webmine.core.profiles.stream import MAX_SNAPSHOTS, find_watermark, get_snapshot_routes, run_stream
from webmine.core.sessions.dataset import Sessions

DEFAULTS = ProfileParameters()


def convert_to_tuples(matrix):
    """Return each route as a tuple of (page id, interest)."""
    rows = zip(matrix.pages.tolist(), matrix.interest.tolist(), matrix.lengths, strict=True)
    return [tuple(zip(pages[:length], interest[:length], strict=True)) for pages, interest, length in rows]


def convert_to_matrix(route):
    pages, interest = zip(*route, strict=True)
    return build_matrix(Routes(np.array(pages, np.int32), np.array(interest, np.float32), np.array([0, len(route)])))


def dump_network(network):
    routes, cells, status, memory = network
    memory_arrays = (memory.wins.tolist(), memory.counters.tolist(), memory.hashes.tolist())
    return convert_to_tuples(routes), cells.tolist(), status.tolist(), convert_to_tuples(memory.routes), memory_arrays


def train_stream(sessions, state=None, parameters=DEFAULTS):
    model = build_similarity_model(sessions.page_names, parameters.token_weight, parameters.sharpness)
    return run_stream(sessions, model, parameters, state)


def assert_streams_equal(actual, expected):
    assert dump_network(actual.stream.network) == dump_network(expected.stream.network)
    actual_cells, expected_cells = actual.stream.snapshots, expected.stream.snapshots
    assert actual_cells[["moment", "cell"]].tolist() == expected_cells[["moment", "cell"]].tolist()
    actual_routes, expected_routes = get_snapshot_routes(actual_cells), get_snapshot_routes(expected_cells)
    assert convert_to_tuples(actual_routes) == convert_to_tuples(expected_routes)


@pytest.mark.parametrize(
    "parameters",
    [
        ProfileParameters(cells=20, neighbours=3, memory=30),
        ProfileParameters(cells=12, neighbours=0, activation=0.8, memory=8, seed=7),
        ProfileParameters(cells=2, neighbours=50, activation=0.3, sharpness=1),
    ],
)
def test_kernel_equals_oracle(parameters):
    sessions = build_sessions(generate_visits(400))
    model = build_similarity_model(sessions.page_names, parameters.token_weight, parameters.sharpness)
    routes = extract_routes(sessions)

    def compute_distance(route_a, route_b):
        return 1 - compute_similarities(convert_to_matrix(route_a), convert_to_matrix(route_b), model)[0, 0]

    expected = oracle.Network(parameters, compute_distance)
    for route in convert_to_tuples(build_matrix(routes)):
        expected.add_session(route)
    network = create_network(parameters)
    train_network(network, routes, model, parameters)

    assert expected.clone_count > 20 and len(expected.evicted_cells) > 20
    assert convert_to_tuples(network.routes) == [cell.route for cell in expected.cells]
    for name in network.cells.dtype.names:
        assert network.cells[name] == pytest.approx([getattr(cell, name) for cell in expected.cells]), name
    assert network.memory.wins.sum() == sum(cell.wins for cell in expected.evicted_cells if cell.wins > 1)


@pytest.mark.parametrize("rename_page", [str, lambda page: page.replace("/", "_"), lambda page: str(len(page))])
def test_pruning_does_not_change_the_network(rename_page):
    sessions = build_sessions(generate_visits(2_000), rename_page)
    model, routes = build_similarity_model(sessions.page_names, 0.8, 3), extract_routes(sessions)
    actual, expected = create_network(DEFAULTS), create_network(DEFAULTS)
    train_network(actual, routes, model, DEFAULTS)
    train_network(expected, routes, model, DEFAULTS, prune=False)
    assert dump_network(actual) == dump_network(expected)


def test_repeated_sessions_stop_at_the_minimum_scale():
    cells = train_stream(Sessions.from_routes([["/a", "/b"]] * 3_000)).stream.network.cells
    assert cells["scale"][cells["wins"].argmax()] == 0.1


def test_memory_retains_a_frequent_route_among_many_rare_ones():
    memory = create_memory()
    for number in range(1, 3 * MEMORY_CAPACITY):
        record_wins(memory, convert_to_matrix([(0, 1), (0 if number % 10 == 0 else number, 1)]), 0, 2)
    assert convert_to_tuples(memory.routes)[memory.wins.argmax()] == ((0, 1), (0, 1))


def test_resuming_daily_equals_a_single_pass():
    """Each day adds pages, which shifts the ids of the existing ones."""
    visits, state, watermark = generate_visits(3_000), None, 0
    for day in range(1, 11):
        sessions = build_sessions([visit for visit in visits if visit.start < START_TIME + day * DAY_SECONDS])
        result = train_stream(sessions, state)
        assert result.resumed_at == watermark
        assert_streams_equal(result, train_stream(sessions))
        state, watermark = result.state, find_watermark(sessions)
    assert result.resumed_at > 0.6 * len(visits)
    assert MAX_SNAPSHOTS // 2 <= len(set(result.stream.snapshots["moment"])) <= MAX_SNAPSHOTS + 1


def test_change_after_the_watermark_resumes():
    visits = generate_visits()
    sessions = build_sessions([*visits[:-20], visits[-1]._replace(pages=["/a", "/b"], dwell_seconds=[4])])
    result = train_stream(sessions, train_stream(build_sessions(visits)).state)
    assert result.resumed_at == find_watermark(sessions) > 0
    assert_streams_equal(result, train_stream(sessions))


@pytest.mark.parametrize("change", ["older data", "undo", "renamed page", "dwell times", "parameter", "common prefix"])
def test_change_before_the_watermark_replays(change):
    visits = [visit._replace(pages=[f"/en{page}" for page in visit.pages]) for visit in generate_visits()]
    state, parameters = train_stream(build_sessions(visits)).state, DEFAULTS
    match change:
        case "older data":
            older_visits = generate_visits(50, days=[-1])
            visits[:0] = [visit._replace(pages=[f"/en{page}" for page in visit.pages]) for visit in older_visits]
        case "undo":
            visits = visits[:700]
        case "renamed page":
            visits = [
                visit._replace(pages=[page.replace("start", "starts") for page in visit.pages]) for visit in visits
            ]
        case "dwell times":
            visits[5] = visits[5]._replace(dwell_seconds=[1 + seconds for seconds in visits[5].dwell_seconds])
        case "parameter":
            parameters = replace(DEFAULTS, cells=50)
        case "common prefix":
            visits[-1].pages[0] = "/de/"
    sessions = build_sessions(visits)
    result = train_stream(sessions, state, parameters)
    assert result.resumed_at == 0
    assert_streams_equal(result, train_stream(sessions, None, parameters))


def test_state_format_is_stable():
    """Sites have stored states with these keys, fields and digest. A new key or field would fail to load them."""
    sessions = Sessions.from_routes([["/a", "/b"], ["/b", "/c"]], [[10], [20]], [0, 5 * DAY_SECONDS])
    arrays = np.load(BytesIO(train_stream(sessions).state))
    assert " ".join(arrays) == "position digest sightings cells clock wins claims pages interest lengths"
    assert arrays["clock"].dtype.names == ("seen", "alive", "random")
    assert arrays["digest"].tobytes().hex() == "9dcfd0970724a9f6f196e0234c2832f7e822ba496d3c5f426f66ca01d2a6c5cd"
