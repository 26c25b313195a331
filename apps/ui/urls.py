"""The URLs of job progress and of Plotly's script."""

from django.urls import path

from apps.ui import views

app_name = "web"
urlpatterns = [
    path("jobs/<int:pk>/", views.show_job_progress, name="job"),
    path(f"plotly-{views.PLOTLY_DISTRIBUTION.version}.min.js", views.serve_plotly, name="plotly"),
]
