"""The sample shop's pages, and the templates from which its sessions are generated."""

from dataclasses import dataclass

NAME = "Sample shop"
ORIGIN = "https://coffee.example"
DAY_COUNT = 56

PRODUCT_PAGES = tuple(f"/coffee/{bean}" for bean in ("ethiopia-guji", "ethiopia-guji", "colombia-huila", "house-blend"))
SIDE_PAGES = (
    *("/", "/about", "/about/farms", "/about/roastery", "/cafes", "/contact", "/jobs", "/journal", "/privacy"),
    *("/journal/harvest-report", "/journal/water-matters", "/coffee/decaf", "/gear", "/gear/kettle", "/wholesale"),
)
# A page, and the missing page that it links to.
BROKEN_LINK = "/guides/grind-size", "/gear/hand-grinder-classic"
# Pages that are reached by a redirect, and the URL that the form posts to.
FORM_ACTIONS = {"/checkout/thanks": "/checkout", "/account": "/account/login"}
DOWNLOADS = {"/guides/pour-over": "/files/pour-over-card.pdf"}

DIRECT, GOOGLE, DUCKDUCKGO = "-", "https://www.google.com/", "https://duckduckgo.com/"
INSTAGRAM, REDDIT = "https://l.instagram.com/", "https://www.reddit.com/"


@dataclass(frozen=True)
class Step:
    """A view of one of `pages`, which follows the previous step with `probability` and lasts about `dwell_seconds`."""

    pages: str | tuple[str, ...]
    probability: float = 0.88
    dwell_seconds: int = 30


@dataclass(frozen=True)
class SessionTemplate:
    """A type of session, with a peak of `sessions_per_day` between the first and last day index in `active_days`."""

    sessions_per_day: int
    referrers: tuple[str, ...]
    steps: tuple[Step, ...]
    active_days: tuple[int, int] = (-DAY_COUNT, 2 * DAY_COUNT)
    landing_query: str = ""


CHECKOUT_STEPS = Step("/cart", 0.6, 15), Step("/checkout", 0.7, 70), Step("/checkout/thanks", 0.8)
SESSION_TEMPLATES = (
    SessionTemplate(
        42,
        (DIRECT, GOOGLE),
        (Step("/", dwell_seconds=12), Step("/coffee", 0.92), Step(PRODUCT_PAGES, 0.9, 45), *CHECKOUT_STEPS),
    ),
    SessionTemplate(
        28,
        (GOOGLE, GOOGLE, DUCKDUCKGO),
        (
            Step("/guides/pour-over", dwell_seconds=140),
            Step("/guides/grind-size", dwell_seconds=90),
            Step("/guides/brew-ratios", 0.8, 80),
            Step("/gear/dripper", 0.6),
        ),
    ),
    # A detour: the home page has no link to order tracking, so visitors pass quickly through two help pages.
    SessionTemplate(
        18,
        (DIRECT,),
        (Step("/", dwell_seconds=8), Step("/help", 1, 3), Step("/help/shipping", 0.96, 3), Step("/orders/track", 0.95)),
    ),
    SessionTemplate(
        14,
        (DIRECT,),
        (Step("/account/login"), Step("/account", 0.95), Step("/account/subscription"), Step("/account/skip", 0.5)),
    ),
    SessionTemplate(
        30,
        (INSTAGRAM, GOOGLE),
        (
            Step("/recipes/cold-brew", dwell_seconds=100),
            Step("/recipes/coffee-tonic"),
            Step("/recipes/iced-latte", 0.8),
        ),
        active_days=(-DAY_COUNT, 19),
    ),
    SessionTemplate(
        55,
        (DIRECT,),
        (Step("/gifts"), Step("/gifts/tasting-box", 0.92, 50), Step("/gifts/wrapping", 0.8), *CHECKOUT_STEPS),
        active_days=(20, 36),
        landing_query="?utm_source=newsletter&utm_medium=email&utm_campaign=gift-season",
    ),
    SessionTemplate(
        38,
        (REDDIT, REDDIT, GOOGLE),
        (
            Step("/espresso/lever-one", dwell_seconds=80),
            Step("/espresso/lever-one/specs", 0.92, 60),
            Step("/espresso/compare", 0.8, 70),
            Step("/espresso/preorder", 0.55),
        ),
        active_days=(40, 2 * DAY_COUNT),
    ),
    SessionTemplate(20, (DIRECT, GOOGLE, INSTAGRAM), (Step(SIDE_PAGES), Step(SIDE_PAGES, 0.45), Step(SIDE_PAGES, 0.4))),
)
