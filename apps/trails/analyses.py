"""The stored results of the trails pages, and the cached indexes that the sliders search."""

from dataclasses import asdict, replace
from typing import TYPE_CHECKING

import polars as pl
from django.db.models import QuerySet

from apps.analysis.base import Analysis, AnalysisOutput, ProgressCallback, register_analysis
from apps.analysis.cache import cached, cached_on_disk
from apps.analysis.models import Result
from apps.analysis.results import read_frame, require_result
from apps.analysis.sessions import load_encoded_sessions, load_sessions
from apps.sites.models import Site
from webmine.core.base import limits
from webmine.core.base.parameters import Parameters
from webmine.core.classification.rules import Rules
from webmine.core.segments.segment import Segment
from webmine.core.trails.parameters import AUTO, PrefetchParameters, TrailParameters

if TYPE_CHECKING:
    from webmine.core.trails.chain import Chain
    from webmine.core.trails.miner import TrailIndex
    from webmine.core.trails.result import Trails
    from webmine.core.trails.suffix_array import SuffixArray

SCORE_SCHEMA = pl.Schema(
    {"memory": pl.String(), "states": pl.Int64(), "log_loss": pl.Float64(), "guessed": pl.Float64()}
)
RULE_SCHEMA = pl.Schema({"route": pl.String(), "page": pl.String(), "chance": pl.Float64(), "walks": pl.Int64()})


class TrailAnalysis(Analysis[TrailParameters]):
    name = "trails"
    parameter_type = TrailParameters

    def compute(
        self, site: Site, segment: Segment, parameters: TrailParameters, report: ProgressCallback
    ) -> AnalysisOutput:
        report(0, "Reading the sessions")
        index = get_index(site, segment, parameters.order)
        report(0.4, "Searching for trails")
        trails = index.mine_trails(parameters)
        report(0.9, "Storing the trails")
        return AnalysisOutput([trails.to_frame()], {"search": asdict(trails.metadata), "trail_count": len(trails)})


class LargeSearchAnalysis(TrailAnalysis):
    """The trails of a table that exceeds MAX_INTERACTIVE_TRAILS. It is not listed among the runs."""

    name = "large-trail-search"
    refreshes_after_import = False


class HoldoutAnalysis[P: Parameters](Analysis[P]):
    """An analysis that trains chains of every order, on request."""

    refreshes_after_import = False

    def is_cheap(self, site: Site, segment: Segment, parameters: P) -> bool:
        return len(get_suffix_array(site, segment).positions) <= limits.MAX_INTERACTIVE_EVALUATION_VIEWS


class OrderAnalysis(HoldoutAnalysis[Parameters]):
    name = "markov-orders"
    parameter_type = Parameters

    def compute(self, site: Site, segment: Segment, parameters: Parameters, report: ProgressCallback) -> AnalysisOutput:
        from webmine.core.trails.prediction import HoldoutEvaluation

        report(0, "Training a chain of each order")
        evaluation = HoldoutEvaluation.from_sessions(load_sessions(site, segment))
        report(0.6, "Predicting the held-out sessions")
        metadata = {
            "best_order": evaluation.best_order,
            "training_count": evaluation.chain.session_count,
            "session_count": evaluation.session_count,
            "click_count": evaluation.click_count,
        }
        return AnalysisOutput([evaluation.scores], metadata)


class PrefetchAnalysis(HoldoutAnalysis[PrefetchParameters]):
    name = "prefetch-rules"
    parameter_type = PrefetchParameters

    def compute(
        self, site: Site, segment: Segment, parameters: PrefetchParameters, report: ProgressCallback
    ) -> AnalysisOutput:
        from webmine.core.trails.miner import TrailMiner
        from webmine.core.trails.prefetching import Prefetcher

        report(0, "Learning the rules")
        prefetcher = Prefetcher(TrailMiner(load_sessions(site, segment), get_suffix_array(site, segment)), parameters)
        get_index(site, segment, prefetcher.order)  # caches the chain from which the page predicts
        report(0.6, "Replaying the held-out sessions")
        metadata = {
            "order": prefetcher.order,
            "rules": list(prefetcher.rules.items()),  # PostgreSQL would reorder the keys of an object
            "replay": prefetcher.replay_holdout()._asdict(),
        }
        return AnalysisOutput([prefetcher.table], metadata)


TRAILS = register_analysis(TrailAnalysis())
LARGE_SEARCH = register_analysis(LargeSearchAnalysis())
ORDER_SCORES = register_analysis(OrderAnalysis())
PREFETCH_RULES = register_analysis(PrefetchAnalysis())


def get_trail_runs(site: Site) -> QuerySet[Result]:
    """Return the saved runs, and the unpinned result for the default parameters."""
    return site.results.filter(analysis=TRAILS.name).select_related("job")


def load_trails(result: Result) -> Trails:
    return _load_trails(result.site, result.pk, result=result)


@cached
def _load_trails(site: Site, result_id: int, *, result: Result) -> Trails:
    from webmine.core.trails.result import NODE_SCHEMA, SearchMetadata, Trails

    return Trails.from_frame(read_frame(result, NODE_SCHEMA), SearchMetadata(**result.metadata["search"]))


def get_index(site: Site, segment: Segment, order: str) -> TrailIndex:
    """An `order` of AUTO requires the result of ORDER_SCORES."""
    from webmine.core.trails.miner import TrailIndex

    segment = _normalize_segment(site, segment)
    if order == AUTO:
        order = require_result(ORDER_SCORES, site, segment, Parameters()).metadata["best_order"]
    suffix_array = _build_suffix_array(site, segment)
    return TrailIndex(suffix_array, _build_chain(site, segment, order, suffix_array=suffix_array), order)


def get_suffix_array(site: Site, segment: Segment) -> SuffixArray:
    return _build_suffix_array(site, _normalize_segment(site, segment))


def _normalize_segment(site: Site, segment: Segment) -> Segment:
    """Without page groups, counting by page and by group give the same sessions, so one index serves both."""
    has_equivalent = segment.by == "page" and not Rules.from_mapping(site.rules).groups
    return replace(segment, by="group") if has_equivalent else segment


@cached_on_disk
def _build_suffix_array(site: Site, segment: Segment) -> SuffixArray:
    from webmine.core.trails.suffix_array import SuffixArray

    return SuffixArray.from_sessions(load_encoded_sessions(site, segment))


@cached_on_disk
def _build_chain(site: Site, segment: Segment, order: str, *, suffix_array: SuffixArray) -> Chain:
    from webmine.core.trails.chain import build_order_chain

    return build_order_chain(suffix_array, order)
