"""URLs of the profile pages."""

from django.urls import include, path

from apps.profiles.views import detail, network, overview, runs

app_name = "profiles"

site_patterns = [
    path("", overview.list_profiles, name="profiles"),
    path("top/", overview.list_top_profiles, name="top"),
    path("timeline.csv", overview.export_timeline, name="timeline"),
    path("assignments.csv", overview.export_assignments, name="assignments"),
    path("network/", network.show_network, name="network"),
    path("runs/", runs.list_runs, name="runs"),
    path("runs/retry/", runs.restart_mining, name="retry"),
    path("runs/<int:pk>/", runs.edit_run, name="run"),
    path("sessions/<slug:key>/", detail.show_session, name="session"),
    path("<int:number>/edit/", detail.edit_profile, name="edit"),
    path("<slug:number>/", detail.show_profile, name="profile"),
]
urlpatterns = [path("sites/<int:site_id>/profiles/", include(site_patterns))]
