"""URLs of a trail's detail page, its sessions and its paths."""

from dataclasses import dataclass, field
from typing import Any

from apps.sites.models import Site
from apps.ui.links import build_segment_url, build_sessions_url
from webmine.core.base.parameters import Parameters
from webmine.core.base.routes import EXIT, ROUTE_SEPARATOR
from webmine.core.segments.segment import Segment
from webmine.core.trails.parameters import TrailParameters


def build_query(parameters: Parameters) -> dict[str, Any]:
    """Return the query parameters for the fields of `parameters` that differ from their defaults."""
    return {name: 1 if value is True else value for name, value in parameters.get_overrides().items()}


@dataclass(frozen=True)
class TrailLinks:
    """Builds URLs that preserve `segment`, which for a saved run comes from the run instead of the request."""

    site: Site
    segment: Segment
    parameters: TrailParameters = field(default_factory=TrailParameters)
    is_stale: bool = False  # the counts are of earlier sessions, so no URL selects them

    def build_url(self, view_name: str, /, **query: object) -> str:
        return build_segment_url(view_name, self.site, self.segment, **query)

    def build_explorer_url(self) -> str:
        return self.build_url("trails:trails", **build_query(self.parameters))

    def build_trail_url(self, trail: str = "") -> str:
        chain_parameters = TrailParameters(order=self.parameters.order, entry_weight=self.parameters.entry_weight)
        return self.build_url("trails:trail", **build_query(chain_parameters), trail=trail)

    def build_sessions_url(self, through: str = "", **filters: object) -> str:
        return "" if self.is_stale else build_sessions_url(self.segment, self.site, through=through, **filters)

    def build_exits_url(self, trail: str) -> str:
        """Return the URL of the sessions that end with `trail`."""
        return self.build_sessions_url(trail + ROUTE_SEPARATOR + EXIT)

    def build_flow_url(self, origin: str = "", goal: str = "") -> str:
        return self.build_url("trails:flow", origin=origin, goal=goal)

    def to_json(self) -> dict[str, str]:
        """Return the base URLs to which the page's script adds a route."""
        return {
            "trail": self.build_trail_url(),
            "sessions": self.build_sessions_url(),
            "flow": self.build_flow_url(),
        }
