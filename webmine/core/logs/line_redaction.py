"""Redacting unparsed lines so that they can be stored as samples.

Their layout is unknown, so any word could be a client, a user or a secret. Only the structure is retained.
"""

import re

from webmine.core.logs.constants import REDACTED

MAX_SAMPLE_LENGTH = 300

_PERSONAL_KEY = (
    r"[\w-]*(?:user(?!.?agent)|visitor|client|remote|forwarded|cookie|auth|token|secret|passw|session|key|mail|name"
    r"|addr|host|account|customer|uid|_id)[\w-]*"
)
_DATE = re.compile(r"\d\d?\.\d\d?\.(?:19|20)\d\d")
_REDACTIONS = [
    (rf'(?i)("{_PERSONAL_KEY}\\?" ?: ?\[?\\?")(?:[^"\\]|\\[^"])*', r"\1"),
    (rf'(?i)("{_PERSONAL_KEY}\\?" ?: ?)\d+', r"\1"),
    (rf"""(?i)({_PERSONAL_KEY}["']? ?(?:=>|:) ?(["']))(?:(?!\2).)*""", r"\1"),  # Ruby and Python
    (r'(?i)\b((?:user(?:name)?|client|for|bearer|basic|password|token|secret|cookie):? \\?["\']?)[^\s"\',\]]+', r"\1"),
    (r'(=(?!>)\\?"?)[^\s&;"]+', r"\1"),  # parameters and cookies
    (r'(^|[ "])(?:[^\s"]+ - [^\["]*|[^\s"]+ [^\s"]+ [^\s"]+ )(?=\[\d|$)', r"\1"),  # a common log's client and user
    (r"[\w.+%-]+(?:@|%40|%2540)[\w.-]*", ""),
    (r"(://)[^/@\s]+@", r"\1"),
    (
        r"(?<![\w/:])(?:[0-9a-fA-F]{0,4}:){3,7}[0-9a-fA-F.]*|[0-9a-fA-F:]*::[0-9a-fA-F:.]*|\b[23][0-9a-f]{3}:[0-9a-f:]*$",
        "",
    ),
    (r"(?<![\w/.-])(?:[\w-]+\.)+[A-Za-z][\w-]+", ""),  # a client's host name
    (r"\b(?=[A-Za-z_-]*\d)(?=[\d_-]*[A-Za-z])[\w-]{16,}", ""),  # an id or a token
]
# Group 1 is a path, and group 2 other text that is known to be harmless. Any other word is hidden.
_ITEM = re.compile(
    r"""(?<![\w…+])(/[^\s"',;?|\\]*)|("""
    r"\d{1,4}[./-](?:\d\d?|[^\W\d_]{3,9}\.?)[./-]\d{1,4}(?!\d)T?"  # a date
    r"|\d\d?:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|(?!\w))|[+-]\d\d[03]0\b|1\d{9}(?:\d{3})*\b"  # a clock, an offset, an epoch
    r"|(?:\d{1,3}|(?:19|20)\d\d)(?![\w.])"
    r"|HTTP/[\d.]{1,3}|(?:GET|POST|HEAD|PUT|PATCH|DELETE|OPTIONS|https?|UTC|GMT|[AP]M|Mozilla)\b"
    r"|(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|(?i:debug|info|notice|warn|warning|error))\b"
    r"""|(?<=["'])[A-Za-z][A-Za-z_.-]{0,30}(?=\\?["'] ?(?::|=>))|[a-z_]{1,24}(?==…)"""  # a key
    r")|\w[\w.+=@%$!#*~^-]*"
)
_PLAIN_SEGMENT = re.compile(r"(?:(?:[A-Z]?[a-z]{1,15}|\d{1,4})?(?:[-_.]|$))*")


def redact_line(line: str, is_heading: bool = False) -> str:
    """Return `line` with only its punctuation, keys, times, small numbers and plain paths.

    If `is_heading`, its words are retained too, because they name columns.
    """
    line = line[: 2 * MAX_SAMPLE_LENGTH]
    for pattern, prefix in _REDACTIONS:
        line = re.sub(pattern, prefix + REDACTED, line)
    line = re.sub(r"\d+(?:\.\d+){2,}", lambda match: match[0] if _DATE.fullmatch(match[0]) else REDACTED, line)
    return (line if is_heading else _ITEM.sub(_redact_item, line))[:MAX_SAMPLE_LENGTH]


def _redact_item(item: re.Match[str]) -> str:
    if item[1]:
        return "/".join(segment if _PLAIN_SEGMENT.fullmatch(segment) else REDACTED for segment in item[1].split("/"))
    return item[2] or REDACTED
