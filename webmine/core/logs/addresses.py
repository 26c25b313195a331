"""Patterns for client addresses, selection of the client from a forwarded list, and CIDR range matching."""

import ipaddress
import socket
from collections.abc import Sequence
from functools import lru_cache

import polars as pl

from webmine.core.base.errors import UserError

IPV4 = r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}"
IPV6 = rf"(?:(?:[0-9a-fA-F]{{1,4}}:){{7}}[0-9a-fA-F]{{1,4}}|[0-9a-fA-F:]*::[0-9a-fA-F:]*(?:{IPV4})?)"
IP_ADDRESS = rf"(?:{IPV4}|{IPV6})"
ADDRESS_WITH_PORT = rf"(?:{IPV4}(?::[0-9]+)?|{IPV6}(?:%[0-9A-Za-z]+)?|\[{IPV6}\](?::[0-9]+)?)"
DOMAIN = r"(?:[A-Za-z0-9_-]+\.)+[A-Za-z][A-Za-z0-9-]*[A-Za-z0-9]"
# https://www.cloudflare.com/ips/
CLOUDFLARE_RANGES = (
    *("103.21.244.0/22", "103.22.200.0/22", "103.31.4.0/22", "104.16.0.0/13", "104.24.0.0/14", "108.162.192.0/18"),
    *("131.0.72.0/22", "141.101.64.0/18", "162.158.0.0/15", "172.64.0.0/13", "173.245.48.0/20", "188.114.96.0/20"),
    *("190.93.240.0/20", "197.234.240.0/22", "198.41.128.0/17", "2400:cb00::/32", "2405:8100::/32", "2405:b500::/32"),
    *("2606:4700::/32", "2803:f800::/32", "2a06:98c0::/29", "2c0f:f248::/32"),
)


def _build_prefix_pattern(cidr: str) -> str:
    """Return a regular expression for the start of an address in `cidr`, which is at most a /24 or an IPv6 /32."""
    network = ipaddress.ip_network(cidr)
    separator, format_code, group_count = (
        (":", "x", 2) if network.version == 6 else (r"\.", "d", (network.prefixlen + 7) // 8)
    )
    group_bytes = 2 if network.version == 6 else 1
    first, last = (
        [
            int.from_bytes(address.packed[index * group_bytes : (index + 1) * group_bytes])
            for index in range(group_count)
        ]
        for address in (network.network_address, network.broadcast_address)
    )
    groups = (
        "|".join(format(number, format_code) for number in range(low, high + 1))
        for low, high in zip(first, last, strict=True)
    )
    return "".join(f"(?:{group}){separator}" for group in groups)


_PRIVATE_PREFIXES = r"10\.|127\.|192\.168\.|169\.254\.|172\.(?:1[6-9]|2[0-9]|3[01])\.|::1(?:$|[],])|f[cde][0-9a-f]{2}:"
PRIVATE_ADDRESS = rf"^\[?(?:::ffff:)?(?:{_PRIVATE_PREFIXES})"
# If a line has two addresses, the private or Cloudflare one is the proxy.
PROXY_ADDRESS = rf"^\[?(?:::ffff:)?(?:{'|'.join([_PRIVATE_PREFIXES, *map(_build_prefix_pattern, CLOUDFLARE_RANGES)])})"


def select_clients(lists: pl.Series) -> pl.Series:
    """Return each forwarded list's first public address, else its first address, else null. Other words are ignored."""
    clients = lists.str.extract(rf'(?:^|[ ,+"=])({ADDRESS_WITH_PORT})(?:$|[ ,+";\\%])')
    indices = (clients.str.contains(PRIVATE_ADDRESS) & (clients != lists)).arg_true()
    if indices.is_empty():
        return clients
    words = lists.gather(indices).str.replace_all(r'%20|%2[Cc]|\\x20|[,+"=;\\]', " ").str.split(" ")
    is_public = pl.element().str.contains(f"^{ADDRESS_WITH_PORT}$") & ~pl.element().str.contains(PRIVATE_ADDRESS)
    return clients.scatter(indices, words.list.filter(is_public).list.first().fill_null(clients.gather(indices)))


def resolve_client_lists(clients: pl.Series) -> pl.Series:
    """Replace each value of `clients` that is a list starting with a private address by the list's client."""
    indices = (clients.str.contains(",", literal=True) & clients.str.contains(PRIVATE_ADDRESS)).arg_true()
    if indices.is_empty():
        return clients
    lists = clients.gather(indices)
    return clients.clone().scatter(indices, select_clients(lists).fill_null(lists))


def normalize_addresses(clients: pl.Series) -> pl.Series:
    """Return the first address of each value of `clients`, in lower case and without its port or brackets."""
    addresses = clients.str.replace(",.*", "").str.strip_chars(' "').str.to_lowercase()
    addresses = addresses.str.replace(
        r"^\[(.*)\](?::[0-9]+)?$|^([^:]+\.[^:]+):[0-9]+$|^(.*::.*):[0-9]{5}$", "${1}${2}${3}"
    )
    return addresses.str.replace(r"^::ffff:([0-9]+\.)", "${1}").replace(["", "-"], None)


def get_network_key(address: str) -> str:
    """Return the /64 prefix of an IPv6 `address` in hex, because devices rotate the remaining bits daily.

    An invalid `address` is returned unchanged.
    """
    packed = _pack_address(address)
    return packed[:8].hex() if packed else address


def validate_ranges(ranges: Sequence[str]) -> None:
    """Raise UserError unless every item of `ranges` is an IP address or a CIDR block."""
    _parse_ranges(tuple(ranges))


def match_ranges(addresses: pl.Series, ranges: Sequence[str]) -> pl.Series:
    """Return a mask of the normalized `addresses` that are in any of `ranges` (IP addresses or CIDR blocks)."""
    bounds = _parse_ranges(tuple(ranges))
    if not bounds:
        return pl.repeat(False, len(addresses), eager=True)
    packed_addresses = [_pack_address(address or "") or b"" for address in addresses]
    return pl.Series(
        [any(len(packed) == len(low) and low <= packed <= high for low, high in bounds) for packed in packed_addresses],
        dtype=pl.Boolean,
    )


@lru_cache(maxsize=16)
def _parse_ranges(ranges: tuple[str, ...]) -> list[tuple[bytes, bytes]]:
    """Return the packed first and last address of each range."""
    bounds = []
    for text in ranges:
        try:
            network = ipaddress.ip_network(text.strip(), strict=False)
        except ValueError:
            raise UserError(
                f"“{text}” is not an IP address or CIDR range, such as 192.0.2.7 or 192.0.2.0/24."
            ) from None
        bounds.append((network.network_address.packed, network.broadcast_address.packed))
    return bounds


def _pack_address(address: str) -> bytes | None:
    try:
        return socket.inet_pton(socket.AF_INET6 if ":" in address else socket.AF_INET, address.partition("%")[0])
    except OSError, ValueError:
        return None
