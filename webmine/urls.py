"""The root URL configuration."""

from django.urls import URLPattern, URLResolver, include, path

from webmine.runtime.health import check_health, show_server_error

handler500 = show_server_error

urlpatterns: list[URLPattern | URLResolver] = [
    path("healthz", check_health, name="healthz"),
    path("", include("apps.accounts.urls")),
    path("", include("apps.ui.urls")),
    path("", include("apps.dashboard.urls")),
    path("", include("apps.trails.urls")),
    path("", include("apps.profiles.urls")),
    path("", include("apps.findings.urls")),
    path("", include("apps.traffic.urls")),
    path("", include("apps.rollups.urls")),
    path("", include("apps.goals.urls")),
    path("", include("apps.reports.urls")),
    path("", include("apps.api.urls")),
]
