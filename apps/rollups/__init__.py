"""The Bots and Health pages, which show the daily rollups of requests."""
