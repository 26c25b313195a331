"""The URLs of a site's goals."""

from django.urls import include, path

from apps.goals import views

app_name = "goals"
site_patterns = [
    path("", views.list_goals, name="goals"),
    path("add/", views.submit_goal, name="add"),
    path("choices/", views.list_goal_suggestions, name="choices"),
    path("funnel/", views.show_funnel, name="funnel"),
    path("<int:pk>/", views.show_goal, name="goal"),
    path("<int:pk>/save/", views.submit_goal, name="save"),
    path("<int:pk>/delete/", views.delete_goal, name="delete"),
]
urlpatterns = [path("sites/<int:site_id>/goals/", include(site_patterns))]
