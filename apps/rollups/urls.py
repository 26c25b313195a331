"""The URLs of the Bots and Health pages, each group in its own namespace."""

from django.urls import include, path

from apps.rollups.views import bots, health

bot_patterns = [
    path("", bots.list_bots, name="bots"),
    path("bot/", bots.show_bot, name="bot"),
    path("companies/", bots.list_companies, name="companies"),
    path("robots/", bots.edit_robots_rules, name="robots"),
]
urlpatterns = [
    path("sites/<int:site_id>/bots/", include((bot_patterns, "bots"))),
    path("sites/<int:site_id>/health/", include(([path("", health.show_health, name="health")], "health"))),
]
