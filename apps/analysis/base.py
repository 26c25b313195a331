"""The base class of analyses, their registry, and the key of a result."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import polars as pl
from django.utils.module_loading import autodiscover_modules

from apps.analysis.cache import get_input_version
from apps.analysis.models import compute_digest
from apps.analysis.periods import get_default_segment
from apps.sites.models import Site
from webmine.core.base.parameters import Parameters
from webmine.core.base.version import get_algorithm_version
from webmine.core.segments.segment import Segment

type ProgressCallback = Callable[[float, str], None]

_registry: dict[str, Analysis[Any]] = {}


class AnalysisOutput(NamedTuple):
    frames: list[pl.DataFrame]
    metadata: dict[str, Any]


class Analysis[P: Parameters](ABC):
    """Subclass it in an app's `analyses.py`, and pass an instance to `register_analysis`.

    The scheduler imports those modules, so they import their algorithms only inside `compute`.
    """

    name: ClassVar[str]
    parameter_type: type[P]
    refreshes_after_import: ClassVar[bool] = True

    @abstractmethod
    def compute(self, site: Site, segment: Segment, parameters: P, report: ProgressCallback) -> AnalysisOutput:
        """Runs in the transaction that stores its output."""

    def get_default_parameters(self, site: Site) -> P:
        return self.parameter_type()

    def get_default_segment(self, site: Site) -> Segment:
        return get_default_segment(site)

    def is_cheap(self, site: Site, segment: Segment, parameters: P) -> bool:
        """Whether `compute` is fast enough to run inside a web request."""
        return False

    def compute_key(self, site: Site, segment: Segment, parameters: P) -> str:
        versions = [site.data_version, get_input_version(site, (segment, parameters)), get_algorithm_version()]
        return compute_digest([self.name, segment.to_dict(), parameters.to_dict(), versions])


def register_analysis[A: Analysis[Any]](analysis: A) -> A:
    _registry[analysis.name] = analysis
    return analysis


def get_analyses() -> dict[str, Analysis[Any]]:
    autodiscover_modules("analyses")
    return _registry
