"""Measure each Markov order on held-out sessions, and the prefetch hit rate with the default parameters.

python benchmarks/trails_prediction.py SITE…
"""

import argparse
import time

from webmine.core.sessions.dataset import Sessions
from webmine.core.trails.miner import TrailMiner
from webmine.core.trails.parameters import PrefetchParameters
from webmine.core.trails.prefetching import Prefetcher
from webmine.infra.startup import run_services


def print_report(name: str, sessions: Sessions) -> None:
    miner = TrailMiner(sessions)
    start = time.process_time()
    evaluation = miner.evaluation
    print(f"\n{name}: auto selects {evaluation.best_order}, in {time.process_time() - start:.1f} s of CPU time")
    print(f"{evaluation.session_count:,} of {len(sessions):,} sessions held out, {evaluation.click_count:,} next pages")
    print(f"{'order':>7} {'states':>10} {'log-loss':>9} {'accuracy':>9}")
    for order, states, loss, accuracy in evaluation.scores.iter_rows():
        print(f"{order:>7} {states:10,} {loss:9.3f} {accuracy:9.1%}")
    replay = Prefetcher(miner, PrefetchParameters()).replay_holdout()
    print(f"prefetching: {replay.hit_count:,} hits in {replay.click_count:,} clicks, {replay.fetch_count:,} fetches")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sites", nargs="+", metavar="SITE", help="A site created by `webmine import`.")
    site_names = parser.parse_args().sites
    with run_services(with_redis=False):
        from apps.analysis.sessions import load_sessions
        from apps.sites.models import get_site_by_name

        for site in site_names:
            print_report(site, load_sessions(get_site_by_name(site)))
