"""The URLs of sites, sessions, imports, rules and retention, each group in its own namespace."""

from django.urls import include, path

from apps.dashboard.views import bots, imports, log_formats, overview, rules, sessions, site_settings, uploads

site_patterns = [
    path("", overview.list_sites, name="sites"),
    path("sites/<int:site_id>/", overview.show_overview, name="site"),
    path("sites/<int:site_id>/choices/", site_settings.list_filter_choices, name="choices"),
    path("sites/<int:site_id>/settings/", site_settings.edit_settings, name="settings"),
    path("sites/<int:site_id>/delete/", site_settings.delete_site, name="delete"),
    path("sites/<int:site_id>/sessions/", sessions.list_sessions, name="sessions"),
    path("sites/<int:site_id>/sessions/<slug:key>/", sessions.show_session, name="session"),
]
import_patterns = [
    path("sites/new/", uploads.create_site, name="new_site"),
    path("sites/sample/", uploads.create_sample_site, name="sample"),
    path("uploads/", uploads.create_upload, name="uploads"),
    path("uploads/<slug:key>/", uploads.delete_upload, name="upload"),
    path("uploads/<slug:key>/<int:index>/<int:offset>/", uploads.upload_chunk, name="chunk"),
    path("sites/<int:site_id>/imports/", imports.list_imports, name="imports"),
    path("sites/<int:site_id>/imports/add/", uploads.create_import, name="add"),
    path("sites/<int:site_id>/imports/<int:pk>/", imports.show_import, name="import"),
    path("sites/<int:site_id>/imports/<int:pk>/undo/", imports.delete_import, name="undo"),
    path("sites/<int:site_id>/imports/watch/", imports.save_watched_directory, name="watch"),
    path("sites/<int:site_id>/imports/<int:pk>/dates/", log_formats.save_date_order, name="dates"),
    path("sites/<int:site_id>/imports/format/", log_formats.edit_custom_format, name="format"),
    path("sites/<int:site_id>/imports/format/preview/", log_formats.preview_custom_format, name="format_preview"),
    path("sites/<int:site_id>/imports/files/<int:pk>/", imports.show_import_file, name="file"),
]
rule_patterns = [
    path("", rules.show_rules, name="rules"),
    path("preview/", rules.show_rules_preview, name="preview"),
    path("save/", rules.save_rules, name="save"),
    path("amend/", rules.update_rule_list, name="amend"),
    path("advice/", rules.list_suggestions, name="advice"),
    path("advice/<slug:key>/dismiss/", rules.dismiss_advice, name="dismiss"),
    path("pages/", rules.list_pages, name="pages"),
    path("programs/", bots.list_bots, name="programs"),
    path("programs/requests/", bots.list_visitor_requests, name="requests"),
    path("script/", rules.show_script, name="script"),
]
retention_patterns = [path("sites/<int:site_id>/settings/retention/", imports.save_retention, name="retention")]

urlpatterns = [
    path("", include((site_patterns, "sites"))),
    path("", include((import_patterns, "imports"))),
    path("sites/<int:site_id>/rules/", include((rule_patterns, "rules"))),
    path("", include((retention_patterns, "retention"))),
]
