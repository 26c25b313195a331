"""The URLs of a site's reports."""

from django.urls import include, path

from apps.reports import views

app_name = "reports"
site_patterns = [
    path("", views.list_downloads, name="reports"),
    path("report.html", views.show_report, name="document"),
    path("tables.zip", views.download_zip, name="archive"),
    path("tables.xlsx", views.download_workbook, name="workbook"),
    path("note/", views.save_note, name="note"),
    path("tables/<slug:name>.csv", views.download_table, name="table"),
    path("mail/", views.edit_mail_settings, name="mail"),
    path("mail/recipients/", views.update_recipients, name="recipients"),
    path("mail/send/", views.send_summary_now, name="send"),
    path("mail/forget/", views.delete_mail_server, name="forget"),
]
urlpatterns = [path("sites/<int:site_id>/reports/", include(site_patterns))]
