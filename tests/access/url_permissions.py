"""The actors that can use each URL. A URL that is missing from `URL_PERMISSIONS` fails the tests."""

import re
from typing import NamedTuple

from django.urls import URLResolver, get_resolver

from apps.analysis.tables import get_tables

ADMINISTRATOR = {"administrator"}
OWNERS = ADMINISTRATOR | {"owner"}
MEMBERS = OWNERS | {"viewer"}
READERS = MEMBERS | {"guest"}
ANY_OWNER = OWNERS | {"other owner"}
ACCOUNTS = MEMBERS | {"other owner"}
UPLOADING_TOKENS = {"owner's token"}
SITE_TOKENS = UPLOADING_TOKENS | {"viewer's token"}
TOKENS = SITE_TOKENS | {"other owner's token"}
EVERYONE = ACCOUNTS | READERS | TOKENS | {"anonymous"}
NOBODY = set()


class UrlPermission(NamedTuple):
    read: set[str]  # GET
    write: set[str]  # every other method


def assign_permission(names, read, write):
    return dict.fromkeys(names.split(), UrlPermission(read, write))


URL_PERMISSIONS = {
    # Public, or authorized by a secret in the URL
    **assign_permission("healthz web:plotly accounts:login accounts:setup", EVERYONE, EVERYONE),
    **assign_permission("accounts:invitation accounts:shared", EVERYONE, EVERYONE),
    # Not specific to a site
    **assign_permission("sites:sites accounts:password accounts:logout", ACCOUNTS, ACCOUNTS),
    **assign_permission(
        "imports:new_site imports:sample imports:uploads imports:upload imports:chunk", ANY_OWNER, ANY_OWNER
    ),
    # A site's results
    **assign_permission("web:job", READERS, READERS),
    **assign_permission(
        """
        sites:site sites:choices sites:sessions sites:session
        findings:findings findings:top findings:errors findings:dismiss findings:changes findings:mark findings:unmark
        trails:trails trails:top trails:paths trails:trail trails:flow trails:pages trails:memory trails:prefetch
        findings:movers
        trails:runs trails:keep trails:compare trails:run trails:rename trails:rerun trails:delete
        profiles:profiles profiles:top profiles:timeline profiles:assignments profiles:network
        profiles:retry profiles:run profiles:session profiles:edit profiles:profile
        goals:goals goals:add goals:funnel goals:goal goals:save goals:delete
        bots:bots bots:bot bots:companies bots:robots health:health
        traffic:pages traffic:page traffic:actions traffic:sources
        reports:reports reports:document reports:archive reports:workbook reports:table
        """,
        READERS,
        OWNERS,
    ),
    **assign_permission("tokens:tokens tokens:revoke", MEMBERS, MEMBERS),
    # A site's configuration
    **assign_permission(
        """
        sites:settings sites:delete retention:retention reports:note reports:recipients reports:send
        accounts:people accounts:member accounts:invite accounts:uninvite accounts:share accounts:unshare
        accounts:session_sharing
        imports:imports imports:add imports:import imports:undo imports:dates imports:format imports:format_preview
        imports:file profiles:runs goals:choices
        rules:rules rules:preview rules:save rules:amend rules:advice rules:dismiss rules:pages rules:programs
        rules:requests rules:script
        """,
        OWNERS,
        OWNERS,
    ),
    # Settings that affect the host
    **assign_permission("imports:watch reports:mail reports:forget", OWNERS, ADMINISTRATOR),
    # The API
    **assign_permission("api:openapi-json api:render_not_found api:api-root", ACCOUNTS | TOKENS, ACCOUNTS | TOKENS),
    **assign_permission("api:list_sites", TOKENS, NOBODY),
    **assign_permission("api:get_site api:get_zip api:get_workbook api:get_report", SITE_TOKENS, NOBODY),
    **assign_permission("api:list_imports api:upload_log", UPLOADING_TOKENS, UPLOADING_TOKENS),
    **assign_permission(" ".join(f"api:table-{name}" for name in get_tables()), SITE_TOKENS, NOBODY),
    **assign_permission("api:get_import api:table-programs", UPLOADING_TOKENS, NOBODY),
}


def iterate_routes(patterns=None, prefix="/", namespace=""):
    """Yield the view name and the route of every URL."""
    for pattern in get_resolver().url_patterns if patterns is None else patterns:
        route = prefix + str(pattern.pattern)
        if isinstance(pattern, URLResolver):
            yield from iterate_routes(
                pattern.url_patterns, route, f"{pattern.namespace}:" if pattern.namespace else namespace
            )
        else:
            yield namespace + (pattern.name or pattern.callback.__name__), route


def fill_route(route, values):
    return re.sub(r"<(?:\w+:)?(\w+)>", lambda match: str(values[match[1]]), route)
