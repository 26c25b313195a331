"""Log files and names with payloads for HTML, script, CSV formula and header injection."""

import csv
import re
from urllib.parse import quote

from tests.access.populated_site import LAST_DAY, get_recent_shop_lines

TAG = "<img/src=/injected>"  # no space or quote, which page names keep percent-encoded
MARKUP = f"'\">{TAG}"
PLOTLY_MARKUP = """<a href="/injected">%{x}</a>"""
NAME = f"=1+1{MARKUP}{PLOTLY_MARKUP}ש"  # accepted by every name field
PAYLOADS = [
    MARKUP + PLOTLY_MARKUP,
    PLOTLY_MARKUP + "</title></textarea></script><script>alert(1)</script>{{7*7}}",
    MARKUP + "\u202e\u2066gnp.exe\0" + PLOTLY_MARKUP,
    PLOTLY_MARKUP + "\r\nSet-Cookie: injected=1\r\n=2+2," + MARKUP + "long" * 60,
]
FORMULAS = ["=1+1", "+1+1", "-1+1", "@SUM(1)", "\t=1+1", '=HYPERLINK("/injected")']
PATH_PATTERN = re.compile(r'(?:(?<=GET )|(?<=POST )|(?<=coffee\.example))(/[\w/-]+)(?=[ ?"])')


def write_payload_files(directory):
    """Write the sample log with payloads in pages, sources, campaigns, agents and invalid lines, and a CSV log."""
    lines = [_inject_payloads(line) for line in get_recent_shop_lines(15)]
    time = f"[{LAST_DAY:%d/%b/%Y}:10:00:00 +0000]"
    for number, text in enumerate(PAYLOADS + FORMULAS):
        escaped = "".join(f"\\x{byte:02X}" if byte < 32 or byte in b'"\x7f' else chr(byte) for byte in text.encode())
        lines.append(f'192.0.2.{number} - - {time} "GET /a HTTP/1.1" 200 9 "javascript:alert(1)" "{escaped} bot"\n')
        lines.append(f"{text} is no request\n")
    log_path, table_path = directory / f"{NAME.replace('/', '')}\u202e\n.log", directory / "events.csv"
    log_path.write_text("".join(lines))
    with table_path.open("w", newline="") as file:
        steps = list(enumerate([*FORMULAS, "javascript:alert(1)", MARKUP]))
        rows = [(visitor, f"{LAST_DAY}T11:{minute:02}:00Z", page) for visitor in range(40) for minute, page in steps]
        csv.writer(file).writerows([("visitor", "time", "page"), *rows])
    return [log_path, table_path]


def _inject_payloads(line):
    line = PATH_PATTERN.sub(lambda page: page[1] + quote(PAYLOADS[len(page[1]) % len(PAYLOADS)], safe="/="), line)
    line = line.replace("https://www.google.com/", "https://'><img.invalid/" + quote(MARKUP))
    return line.replace(
        " / HTTP/2.0", f" /?utm_source={quote(NAME, safe='/=')}&utm_campaign={quote(MARKUP, safe='/=')} HTTP/2.0"
    )
