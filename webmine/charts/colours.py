"""Series colours. The first ten follow the theme; the rest are legible on light and dark backgrounds."""

COLOURS = (
    *(f"var(--series-{number})" for number in range(1, 11)),
    *("#8fd3b6", "#a6611a", "#9aa9e8", "#ee6677", "#3d6b35", "#f4b183", "#44549c", "#aa4499", "#b5cf6b", "#6b8e9e"),
    *("#e7a6d8", "#8c6d31", "#00b5d0", "#b2182b", "#66a61e", "#c9b2f0", "#1b6b73", "#f0d030", "#a0707a", "#a6d8f0"),
)
NEUTRAL_COLOUR = "var(--series-none)"


def get_series_colour(index: int) -> str:
    return COLOURS[index % len(COLOURS)]
