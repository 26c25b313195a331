"""The URLs of a site's pages and sources."""

from django.urls import include, path

from apps.traffic import views

app_name = "traffic"
site_patterns = [
    path("", views.list_pages, name="pages"),
    path("page/", views.show_page, name="page"),
    path("actions/", views.list_actions, name="actions"),
    path("sources/<slug:dimension>/", views.list_sources, name="sources"),
]
urlpatterns = [path("sites/<int:site_id>/traffic/", include(site_patterns))]
