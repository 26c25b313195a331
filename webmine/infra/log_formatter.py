"""The formatter of webmine's own log. It redacts IP addresses, because an error may quote an access log line."""

import logging
import re

IPV4_PATTERN = r"(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\.?\d)"
IPV6_PATTERN = r"(?<![\w:])(?:(?:[\da-f]{1,4}:){7}[\da-f]{1,4}|(?:[\da-f]{1,4}:){1,7}:[\da-f:]*)(?!\w)"
IP_ADDRESS = re.compile(f"{IPV4_PATTERN}|{IPV6_PATTERN}", re.IGNORECASE)


class RedactingFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return IP_ADDRESS.sub("…", super().format(record))
