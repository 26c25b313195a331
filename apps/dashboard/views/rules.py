"""The Rules tab: the form and its preview, suggested rules, the list of pages, and the tracking script."""

from typing import NamedTuple

from django.contrib import messages
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.urls import reverse
from django.views.decorators.http import require_POST

from apps.analysis.tables import Column, Row
from apps.dashboard.rule_preview import RulesPreview, load_suggestions, preview_rules
from apps.ingestion.quality import DISMISSAL_KEY_LENGTH, compute_dismissal_key, load_dismissed_keys, load_quality_notes
from apps.ingestion.rules import change_rules, get_latest_rules
from apps.sites.decorators import owner_view
from apps.sites.models import Site
from apps.storage.loading import read_current_snapshot
from apps.ui.links import build_url
from apps.ui.tables import Table
from webmine.core.base.errors import UserError
from webmine.core.base.parameters import Setting
from webmine.core.classification.rules import Rules

MAX_BRIEF_SUGGESTIONS = 2
MAX_PREVIEW_PAGES = 8
# The settings under each heading of the form. All others are in a final section.
FORM_SECTIONS = {
    "Sessions": "idle_minutes zone visitor merge_reloads",
    "Pages": "groups parameters aliases not_pages always_pages",
    "Bots and exclusions": "people programs excluded_addresses excluded_paths by_behaviour",
}


class SettingChange(NamedTuple):
    setting: Setting
    removed: list[object]
    added: list[object]


class CountChange(NamedTuple):
    label: str
    before: int
    after: int

    @property
    def difference(self) -> str:
        return f"{self.after - self.before:+,}" if self.after != self.before else ""


@owner_view
def show_rules(request: HttpRequest, site: Site) -> HttpResponse:
    context = {
        "site": site,
        "rules": get_latest_rules(site),
        "sections": FORM_SECTIONS,
        "section_setting_names": " ".join(FORM_SECTIONS.values()),
    }
    return render(request, "rules/rules.html", context)


@require_POST
@owner_view
def show_rules_preview(request: HttpRequest, site: Site) -> HttpResponse:
    """Render the posted changes and their effect on a sample of the site's requests, without saving them."""
    try:
        old_rules, new_rules = get_latest_rules(site), _parse_posted_rules(request, site)
    except UserError as error:
        return render(request, "rules/preview.html", {"error": error})
    setting_changes = [
        _compare_setting(setting, old_rules, new_rules)
        for setting in Rules.get_settings()
        if getattr(old_rules, setting.name) != getattr(new_rules, setting.name)
    ]
    context: dict[str, object] = {"site": site, "setting_changes": setting_changes}
    if setting_changes and (preview := preview_rules(site, new_rules)):
        pages_by_label = {"New pages": preview.added_pages, "No longer pages": preview.removed_pages}
        page_changes = [
            (label, len(pages), pages.head(MAX_PREVIEW_PAGES).rows())
            for label, pages in pages_by_label.items()
            if len(pages)
        ]
        context |= {"preview": preview, "count_changes": _compare_counts(preview), "page_changes": page_changes}
    return render(request, "rules/preview.html", context)


@require_POST
@owner_view
def save_rules(request: HttpRequest, site: Site) -> HttpResponse:
    if change_rules(site, _parse_posted_rules(request, site)):
        messages.success(request, "The rules are saved.")
    return redirect("rules:rules", site.pk)


@require_POST
@owner_view
def update_rule_list(request: HttpRequest, site: Site) -> HttpResponse:
    """Add the posted `line` to the list that `setting` names, or remove it if `remove` is posted."""
    list_settings = {setting.name: setting for setting in Rules.get_settings() if setting.value_type is tuple}
    setting, line = list_settings.get(request.POST.get("setting", "")), request.POST.get("line", "").strip()
    if setting is None or len(line.splitlines()) != 1:
        raise UserError("That cannot be written as one line of a rule. Change it under Rules instead.")
    rules, is_removal = get_latest_rules(site), "remove" in request.POST
    change_rules(site, rules.remove_line(setting.name, line) if is_removal else rules.add_line(setting.name, line))
    state = "no longer" if is_removal else "now"
    messages.success(request, f"“{line}” is {state} under Rules, {setting.metadata.label}.")
    if "show_bots" in request.POST:  # posted from a visitor's requests page, which this change makes empty
        return redirect("rules:programs", site.pk)
    return HttpResponse(headers={"HX-Refresh": "true"})


@owner_view
def list_suggestions(request: HttpRequest, site: Site) -> HttpResponse:
    """Render all suggested rules and data-quality notes, or with `brief` the first undismissed suggestions."""
    is_brief = "brief" in request.GET
    dismissed_keys = load_dismissed_keys(site) if is_brief else set()
    suggestions = [
        (key, suggestion)
        for suggestion in load_suggestions(site)
        if (key := compute_dismissal_key(suggestion.setting, suggestion.line)) not in dismissed_keys
    ]
    context = {
        "site": site,
        "is_brief": is_brief,
        "quality_notes": [] if is_brief else [(note, None) for note in load_quality_notes(site)],
        "suggestions": suggestions[:MAX_BRIEF_SUGGESTIONS] if is_brief else suggestions,
    }
    return render(request, "rules/suggestions.html", context)


@require_POST
@owner_view
def dismiss_advice(request: HttpRequest, site: Site, key: str) -> HttpResponse:
    """Hide the suggestion or data-quality note with the dismissal `key` from the Overview."""
    if len(key) != DISMISSAL_KEY_LENGTH:
        raise Http404
    site.dismissed_advice.get_or_create(key=key)
    return HttpResponse()


@owner_view
def list_pages(request: HttpRequest, site: Site) -> HttpResponseBase:
    def build_page_url(row: Row) -> str:  # of all days, as the view counts are
        return build_url(reverse("traffic:page", args=[site.pk]), {"page": row["page"], "by": "page"})

    columns = [Column("page", "Page", "route", link=build_page_url), Column("views", "Views", "bar")]
    if site.first_day:  # rules do not reclassify the pages of sequence files
        columns.append(Column("", "Overrule", "button", template="rules/not_a_page.html"))
    views = read_current_snapshot(site).load_catalog().count_views()
    table = Table(request, "pages", views, columns, default_sort="-views", empty_message="No pages yet. Import a log.")
    context = {"site": site, "table": table, "rules": get_latest_rules(site)}
    return table.render_partial() or render(request, "rules/pages.html", context)


@owner_view
def show_script(request: HttpRequest, site: Site) -> HttpResponseBase:
    source = render_to_string("rules/webmine.js")
    if "download" in request.GET:
        headers = {"Content-Disposition": 'attachment; filename="webmine.js"'}
        return HttpResponse(source, content_type="text/javascript", headers=headers)
    return render(request, "rules/script.html", {"site": site, "snippet": f"<script>\n{source}</script>"})


def _parse_posted_rules(request: HttpRequest, site: Site) -> Rules:
    rules = Rules.from_mapping({**get_latest_rules(site).to_dict(), **request.POST.dict()})
    rules.check_visitor_lists()
    return rules


def _compare_setting(setting: Setting, old_rules: Rules, new_rules: Rules) -> SettingChange:
    old_value, new_value = getattr(old_rules, setting.name), getattr(new_rules, setting.name)
    if setting.value_type is bool:
        return SettingChange(setting, [], ["on" if new_value else "off"])
    if setting.value_type is not tuple:
        return SettingChange(setting, [old_value], [new_value])
    return SettingChange(
        setting,
        removed=[line for line in old_value if line not in new_value],
        added=[line for line in new_value if line not in old_value],
    )


def _compare_counts(preview: RulesPreview) -> list[CountChange]:
    """Return the session and page counts, and the line count of each outcome that changes."""
    before, after = preview.before, preview.after
    line_changes = [
        CountChange(f"Lines: {outcome.replace('_', ' ')}", line_count, after.outcomes[outcome])
        for outcome, line_count in before.outcomes.items()
    ]
    return [
        CountChange("Sessions", before.sessions, after.sessions),
        CountChange("Pages", before.pages, after.pages),
        *(change for change in reversed(line_changes) if change.difference),
    ]
