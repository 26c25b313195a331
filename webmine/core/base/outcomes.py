"""The classification of log lines: nine outcomes, each divided into reasons, and the counts of lines by reason."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

MAX_SAMPLE_LINES = 3


class Outcome(StrEnum):
    COMMENTS = auto()
    UNREADABLE = auto()
    DUPLICATES = auto()
    CRAWLERS = auto()
    ERRORS = auto()
    REDIRECTS = auto()
    ASSETS = auto()
    OTHER = auto()
    PAGE_VIEWS = auto()


class Reason(Enum):
    """The cause of a line's outcome; the first member that applies is used. Names are stored, so do not rename one."""

    BLANK = Outcome.COMMENTS, "Blank lines"
    HEADING = Outcome.COMMENTS, "Headers and titles"
    CONTINUATION = Outcome.COMMENTS, "Further lines of a request that is logged on several"
    TOO_LONG = Outcome.UNREADABLE, "Far too long for a request"
    CUT_OFF = Outcome.UNREADABLE, "Cut off"
    BAD_TIME = Outcome.UNREADABLE, "With a time that cannot be read"
    FUTURE = Outcome.UNREADABLE, "Dated in the future"
    BAD_ENCODING = Outcome.UNREADABLE, "Not in the UTF-8 encoding: save the table as “CSV UTF-8”"
    NO_REQUEST = Outcome.UNREADABLE, "Not a request in a known format"
    DUPLICATE = Outcome.DUPLICATES, "Already stored by another file"
    NAMED = Outcome.CRAWLERS, "Named as a bot in the rules"
    DECLARED = Outcome.CRAWLERS, "The agent names a bot"
    PROBING = Outcome.CRAWLERS, "Probed for files that the site does not have"
    ROBOTS = Outcome.CRAWLERS, "Read robots.txt"
    PACE = Outcome.CRAWLERS, "Went faster than a person can"
    LENGTH = Outcome.CRAWLERS, "Viewed more pages than a person does"
    REGULAR = Outcome.CRAWLERS, "Came like clockwork"
    FORGED = Outcome.CRAWLERS, "Gave a search engine or another site as the referrer of styles and scripts"
    ODD_AGENT = Outcome.CRAWLERS, "Had no browser's agent, and did not act like one"
    KNOWN = Outcome.CRAWLERS, "Loaded no assets, and acted as a bot on another day"
    NEIGHBOUR = Outcome.CRAWLERS, "Loaded no assets, at the address of a declared crawler"
    SPAM = Outcome.CRAWLERS, "Gave a referrer that sends no people"
    HERD = Outcome.CRAWLERS, "Loaded no assets, like nearly all of the many with this agent"
    NO_LINKS = Outcome.CRAWLERS, "Followed no link, like nearly all of the many visits of its kind"
    NO_ASSETS = Outcome.CRAWLERS, "Loaded no style, script or image, where people do"
    OUTDATED = Outcome.CRAWLERS, "Claimed a browser that is years out of date"
    NOT_FOUND = Outcome.ERRORS, "Not found (404, 410)"
    SERVER_ERROR = Outcome.ERRORS, "Server errors (5xx)"
    REFUSED = Outcome.ERRORS, "Refused (other 4xx)"
    REDIRECT = Outcome.REDIRECTS, "Sent on to another address"
    MARKED = Outcome.ASSETS, "Marked as not a page in the rules"
    CALL = Outcome.ASSETS, "Feeds and background calls"
    DOWNLOAD = Outcome.ASSETS, "Downloads"
    ASSET = Outcome.ASSETS, "Styles, scripts, images, fonts and media"
    EMBEDDED = Outcome.ASSETS, "Loaded by pages, though their addresses look like pages"
    EVENT = Outcome.OTHER, "Analytics events other than page views"
    SUBREQUEST = Outcome.OTHER, "Subrequests of the CDN or the host"
    EXPIRED = Outcome.OTHER, "Older than the retention period"
    EXCLUDED = Outcome.OTHER, "Excluded by the rules"
    STAFF = Outcome.OTHER, "By staff, who use the site's admin pages"
    POST = Outcome.OTHER, "Posts"
    METHOD = Outcome.OTHER, "Neither GET nor POST"
    PARTIAL = Outcome.OTHER, "Partial or empty answers"
    PREFETCH = Outcome.OTHER, "Prefetches and page data that led to no view"
    FORWARD = Outcome.OTHER, "Pages that only forward to another"
    SCRIPTED = Outcome.OTHER, "Page requests whose views the script reports"
    VIEW = Outcome.PAGE_VIEWS, "Requests of pages that people viewed"

    def __init__(self, outcome: Outcome, label: str) -> None:
        self.outcome = outcome
        self.label = label


@dataclass
class LineCounts:
    """Line counts by `Reason` name, with up to MAX_SAMPLE_LINES sample lines for each."""

    by_reason: Counter[str] = field(default_factory=Counter)
    samples: dict[str, list[str]] = field(default_factory=dict)

    def add(self, reason: str, line_count: int, samples: list[str] | None = None) -> None:
        if line_count:
            self.by_reason[reason] += line_count
            self.samples[reason] = [*self.samples.get(reason, []), *(samples or [])][:MAX_SAMPLE_LINES]

    def merge(self, other: LineCounts) -> None:
        for reason, line_count in other.by_reason.items():
            self.add(reason, line_count, other.samples.get(reason))

    def count_outcome(self, outcome: Outcome) -> int:
        return sum(count for name, count in self.by_reason.items() if Reason[name].outcome is outcome)
