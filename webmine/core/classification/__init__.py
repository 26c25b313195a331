"""From stored requests to classified ones: their visitors, which visitors are bots, and which pages were on screen."""

# Raise it with any change to how requests become sessions: existing sites are then rebuilt from their stored requests.
CLASSIFIER_VERSION = 4
