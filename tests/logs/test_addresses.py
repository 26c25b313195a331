"""Selecting the client among the addresses of a line."""

import ipaddress

import polars as pl
import pytest

from tests.logs.helpers import hash_address
from tests.logs.log_writers import dump_json, format_combined, generate_hits
from webmine.core.logs.addresses import CLOUDFLARE_RANGES, PROXY_ADDRESS

HIT = next(generate_hits(1))
LAYOUTS = {
    "quoted last": lambda peer, forwarded: f'{format_combined(HIT, f"{peer} - -")} "{forwarded}"',
    "named": lambda peer, forwarded: f'{format_combined(HIT, f"{peer} - -")} 0.004 xff="{forwarded}"',
    "JSON": lambda peer, forwarded: dump_json({"time": HIT.clf, "ip": peer, "xff": forwarded, "url": "/"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("peer", "forwarded", "expected"),
    [
        ("10.0.0.2", "192.168.1.20, 192.0.2.11, 10.0.0.9", "192.0.2.11"),
        ("10.0.0.2", "fd00::1,unknown,2001:db8::7", "2001:db8::7"),
        ("198.51.100.9", "192.0.2.11, 203.0.113.5", "192.0.2.11"),
        ("198.51.100.9", "192.168.1.20", "198.51.100.9"),
        ("10.0.0.2", "192.168.1.20, 10.0.0.9", "192.168.1.20"),
    ],
)
def test_client_is_first_public_address(log_reader, layout, peer, forwarded, expected):
    assert log_reader([LAYOUTS[layout](peer, forwarded)]).get_column("address") == [hash_address(expected)]


def test_list_in_client_field_gives_first_public_address(log_reader):
    forwarded = "192.168.1.20, 192.0.2.11, 10.0.0.9"
    lines = [
        format_combined(HIT, f"{forwarded} - -"),
        f"{format_combined(HIT, '10.0.0.2 - -')} 0.004 {forwarded.replace(' ', '')}",
        LAYOUTS["JSON"](forwarded, ""),
    ]
    assert log_reader(lines).get_column("address") == [hash_address("192.0.2.11")] * 3


@pytest.mark.parametrize("cidr", CLOUDFLARE_RANGES)
def test_proxy_pattern_matches_exactly_the_cloudflare_range(cidr):
    network = ipaddress.ip_network(cidr)
    addresses = [network[0] - 1, network[0], network[-1], network[-1] + 1]
    expected = [any(address in ipaddress.ip_network(other) for other in CLOUDFLARE_RANGES) for address in addresses]
    assert pl.Series(map(str, addresses)).str.contains(PROXY_ADDRESS).to_list() == expected
