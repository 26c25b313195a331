"""URL patterns of the trails app."""

from django.urls import include, path

from apps.trails.views import detail, explorer, flows, paths, prediction, runs

app_name = "trails"
site_patterns = [
    path("", explorer.show_explorer, name="trails"),
    path("top/", paths.list_top_paths, name="top"),
    path("paths/", paths.list_paths, name="paths"),
    path("trail/", detail.show_trail, name="trail"),
    path("flow/", flows.show_flow, name="flow"),
    path("pages/", flows.list_pages, name="pages"),
    path("memory/", prediction.show_orders, name="memory"),
    path("prefetch/", prediction.show_prefetch, name="prefetch"),
    path("runs/", runs.list_runs, name="runs"),
    path("runs/keep/", runs.create_run, name="keep"),
    path("runs/compare/", runs.compare_runs, name="compare"),
    path("runs/<int:pk>/", runs.show_run, name="run"),
    path("runs/<int:pk>/name/", runs.rename_run, name="rename"),
    path("runs/<int:pk>/rerun/", runs.repeat_run, name="rerun"),
    path("runs/<int:pk>/delete/", runs.delete_run, name="delete"),
]
urlpatterns = [path("sites/<int:site_id>/trails/", include(site_patterns))]
