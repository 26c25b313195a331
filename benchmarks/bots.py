"""Print the precision and recall of human sessions on browser recordings mixed with generated bots.

    python benchmarks/bots.py DIRECTORY...

The directories hold recordings, as benchmarks/navigation.py writes them. Each recording is mixed with each kind of bot
at each ratio, and the counts of all recordings are added up. Precision is the share of sessions that are by humans,
unverified ones included. Recall is the share of recorded visits that give a session.

Every bot has its own address. Only the two browsers load assets.

  fixed-agent       one page; one outdated iPhone agent
  outdated-agents   one page; rotating agents that are years out of date
  current-agents    one page; rotating current agents
  human-agents      one page; the same agents as the humans
  search-referrer   one page; a forged Google referrer
  own-referrer      one page; a forged referrer on the site itself
  proxy-crawler     follows links, with another address for each request
  fast-crawler      follows links, about one a second
  slow-crawler      follows links at a human pace
  mix               all of the above, and declared bots
  fast-browser      a real browser, about one page a second, which is caught only from its third link
  slow-browser      a real browser at a human pace, which no log tells from a human
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import polars as pl
from browsing.recordings import Recording
from browsing.stacks import STACKS
from browsing.swarms import CATCHABLE_KINDS, UNCATCHABLE_KINDS, Client, RecordedSite, TrafficGenerator

from webmine.core.classification.rules import Rules
from webmine.core.logs.files import iter_input_files
from webmine.core.logs.hashing import hash_addresses
from webmine.core.logs.reader import read_log
from webmine.core.logs.requests import prepare_for_storage
from webmine.core.logs.text import TextReader
from webmine.core.sessions.pipeline import sessionize_requests

SITE_KEY = b"benchmark"
RATIOS = (1, 10, 100)
KINDS = CATCHABLE_KINDS | UNCATCHABLE_KINDS
METHODS = {"webmine": Rules(), "agent list": Rules(by_behaviour=False)}


def parse_requests(clients: list[Client]) -> pl.DataFrame:
    """Return the requests of `clients` as an import stores them."""
    with tempfile.TemporaryDirectory(prefix="webmine-bots-") as directory:
        path = Path(directory, "access.log")
        path.write_text("".join(line for client in clients for line in client.format_lines()))
        chunks = (
            chunk for input_file in iter_input_files([(path.name, path)]) for chunk in read_log(TextReader(input_file))
        )
        requests = pl.concat([frame for chunk in chunks for frame in chunk.requests], how="diagonal")
    return prepare_for_storage(requests, SITE_KEY).with_columns(day=pl.col("time").dt.date())


def count_sessions(requests: pl.DataFrame, humans: list[Client], rules: Rules) -> Counter[str]:
    result = sessionize_requests(requests, rules, SITE_KEY)
    human_addresses = hash_addresses(pl.Series([human.address for human in humans]), SITE_KEY)
    human_visitors = result.requests.filter(pl.col("address").is_in(human_addresses.implode()))["visitor"]
    visitors = result.sessions.attributes["visitor"]
    matches = visitors.filter(visitors.is_in(human_visitors.unique().implode()))
    return Counter(
        sessions=len(visitors), human_sessions=len(matches), visits=len(humans), found_visits=matches.n_unique()
    )


def score_swarm(sites: list[RecordedSite], kind: str, ratio: int, methods: list[str], seed: int) -> list[str]:
    """Return "precision / recall" for each of `methods`, over all `sites`."""
    totals: dict[str, Counter[str]] = {method: Counter() for method in methods}
    for index, site in enumerate(sites):
        generator = TrafficGenerator(site, f"{seed} {index} {kind}")
        humans = generator.create_humans()
        requests = parse_requests(humans + generator.create_swarm(KINDS[kind], ratio * len(humans)))
        for method in methods:
            totals[method] += count_sessions(requests, humans, METHODS[method])
    return [
        f"{counts['human_sessions'] / max(counts['sessions'], 1):.3f} / {counts['found_visits'] / counts['visits']:.3f}"
        for counts in totals.values()
    ]


def print_table(sites: list[RecordedSite], kinds: list[str], ratios: list[int], methods: list[str], seed: int) -> None:
    headings = [f"{method}, {ratio}:1" for method in methods for ratio in ratios]
    print(f"| bots | {' | '.join(headings)} |")
    print("| --- " * (len(headings) + 1) + "|")
    for kind in kinds:
        scores = [score_swarm(sites, kind, ratio, methods, seed) for ratio in ratios]
        cells = [cell for method_scores in zip(*scores, strict=True) for cell in method_scores]
        print(f"| `{kind}` | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("directories", nargs="+", type=Path, metavar="DIRECTORY")
    parser.add_argument("--stack", action="append", choices=STACKS, help="only this stack; may be repeated")
    parser.add_argument("--kind", action="append", choices=KINDS, help="only this kind of bot; may be repeated")
    parser.add_argument("--ratio", action="append", type=int, help=f"bots for each human; may be repeated {RATIOS}")
    parser.add_argument("--method", action="append", choices=METHODS, help="only this method")
    parser.add_argument("--seed", type=int, default=1, help="of the generated traffic (%(default)s)")
    options = parser.parse_args()

    stack_names = options.stack or list(STACKS)
    recordings = [Recording(directory, name) for directory in options.directories for name in stack_names]
    sites = [RecordedSite.load(recording) for recording in recordings if recording.truth_path.exists()]
    if not sites:
        parser.error(f"no DIRECTORY has a STACK.truth.jsonl for any of: {', '.join(stack_names)}")
    visit_count = sum(len(site.visits) for site in sites)
    print(f"Precision / recall of human sessions: {visit_count:,} visits in {len(sites)} recordings")
    for title, group in (
        ("Bots that load no assets", CATCHABLE_KINDS),
        ("Bots that drive a real browser", UNCATCHABLE_KINDS),
    ):
        if kinds := [kind for kind in group if kind in (options.kind or KINDS)]:
            print(f"\n{title}\n")
            print_table(sites, kinds, options.ratio or list(RATIOS), options.method or list(METHODS), options.seed)


if __name__ == "__main__":
    main()
