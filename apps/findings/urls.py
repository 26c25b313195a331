"""The URLs of a site's findings and changes."""

from django.urls import path

from apps.findings.views import changes, findings

app_name = "findings"
urlpatterns = [
    path("sites/<int:site_id>/findings/", findings.list_findings, name="findings"),
    path("sites/<int:site_id>/findings/top/", findings.list_top_findings, name="top"),
    path("sites/<int:site_id>/findings/errors/", findings.list_errors, name="errors"),
    path("sites/<int:site_id>/findings/dismiss/", findings.dismiss_finding, name="dismiss"),
    path("sites/<int:site_id>/changes/", changes.show_changes, name="changes"),
    path("sites/<int:site_id>/changes/movers/", changes.show_top_movers, name="movers"),
    path("sites/<int:site_id>/changes/dates/", changes.create_marked_date, name="mark"),
    path("sites/<int:site_id>/changes/dates/<int:pk>/delete/", changes.delete_marked_date, name="unmark"),
]
