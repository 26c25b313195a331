"""The Bots and Health pages."""
