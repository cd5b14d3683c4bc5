"""Hosts and addresses as people write them, in URLs and in `network.allow_private`."""

import re
import socket
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address, IPv4Network, IPv6Address, IPv6Network, ip_address, ip_network
from typing import Self

Address = IPv4Address | IPv6Address

HOST_AND_PORT = re.compile(r"(?:\[(?P<six>[0-9a-f:.]+)\]|(?P<host>[\w-]+(?:\.[\w-]+)*)\.?)(?::(?P<port>[0-9]{1,5}))?")


def numeric(host: str) -> Address | None:
    """The address that `host` spells, also in the old forms that the system accepts: 127.1, 0x7f000001, 0177.0.0.1."""
    with suppress(ValueError):
        return ip_address(host)
    with suppress(OSError, ValueError):
        return IPv4Address(socket.inet_aton(host.removesuffix(".")))
    return None


@dataclass(frozen=True, slots=True)
class Allowance:
    """A name, whatever it resolves to, or a range of addresses, whatever they are called. No `port` means any."""

    where: str | IPv4Network | IPv6Network
    port: int | None = None

    @classmethod
    def parse(cls, written: str) -> Self:
        with suppress(ValueError):
            return cls(ip_network(written))
        with suppress(ValueError):
            if parts := HOST_AND_PORT.fullmatch(written.lower()):
                port, host = int(parts["port"]) if parts["port"] else None, parts["six"] or parts["host"]
                if port is None or 0 < port < 2**16:
                    is_address = parts["six"] or numeric(host) or host.replace(".", "").isdigit()
                    return cls(ip_network(host) if is_address else host.encode("idna").decode(), port)
        raise ValueError("This is not a host, a host:port or a range. Write one such as 127.0.0.1:8000 or 10.0.0.0/8.")

    def covers(self, host: str, port: int, address: Address) -> bool:
        if self.port not in (None, port):
            return False
        return self.where == host.lower().removesuffix(".") if isinstance(self.where, str) else address in self.where
