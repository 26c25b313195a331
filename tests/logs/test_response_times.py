"""Response times are stored in milliseconds, whatever unit a format logs."""

import pytest

from tests.logs.helpers import read_path
from webmine.core.logs.formats import builtin

COMBINED = builtin.COMBINED.sample
APACHE_FORMAT = '%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-Agent}i" '


def add_key(log_format, text):
    return f"{{{text},{log_format.sample[1:]}"


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        (COMBINED, None),
        (f"{COMBINED} 1234", None),
        (f"{COMBINED} 0.250 0.249", 250),
        (f'{COMBINED} uct="0.001" rt=0.250', 250),
        (f"{COMBINED} 250ms", 250),
        (builtin.HAPROXY.sample, 5),
        (builtin.ENVOY.sample, 4),
        (builtin.ALB.sample, 2),
        (builtin.ALB.sample.replace("0.000 0.002 0.000", "-1 -1 -1"), None),
        (builtin.S3.sample, 7),
        (builtin.KINSTA.sample, 210),
        (builtin.HEROKU.sample, 18),
        (builtin.IIS.sample, 15),
        (builtin.CLOUDFRONT.sample.replace("https\t-\t-", "https\t90\t0.250"), 250),
        (f"{builtin.RAILS.sample}\n[8601b555] Completed 200 OK in 250ms (Views: 3.0ms)", 250),
        (add_key(builtin.CADDY, '"duration":0.25'), 250),
        (add_key(builtin.TRAEFIK, '"Duration":250000000'), 250),
        (builtin.GOOGLE_CLOUD.sample.replace('"status"', '"latency":"0.25s","status"'), 250),
        (add_key(builtin.GENERIC_JSON, '"request_time":"0.250"'), 250),
        ('{"request":{"time":"2026-10-24T23:30:17Z","ip":"192.0.2.7","url":"/docs"},"status":200}', None),
    ],
)
def test_builtin_formats(tmp_path, line, expected):
    (tmp_path / "access.log").write_text(f"{line}\n")
    assert read_path(tmp_path / "access.log").get_column("duration") == [expected]


@pytest.mark.parametrize(("directive", "value"), [("%D", 2_000_000), ("%T", 2), ("%{ms}T", 2000)])
def test_apache_directives(tmp_path, directive, value):
    (tmp_path / "access.log").write_text(f"{COMBINED} {value}\n")
    assert read_path(tmp_path / "access.log", log_format=APACHE_FORMAT + directive).get_column("duration") == [2000]
