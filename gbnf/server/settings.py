"""Who may use a server, and how much. The command line reads this module without FastAPI."""

import ipaddress
from collections.abc import Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Settings:
    """The flags of `gbnf serve`. `host` is the address that it listens on."""

    host: str = "127.0.0.1"
    port: int = 8080
    api_key: str | None = field(default=None, repr=False)
    allowed_hosts: Sequence[str] = ()
    allowed_origins: Sequence[str] = ()
    show_cached_tokens: bool = False
    max_requests: int = 128
    max_body_mb: float = 16
    max_tokens: int | None = None
    timeout: float = 600
    grammar_timeout: float = 10


def is_loopback(host: str) -> bool:
    """Whether only this machine can be meant. No name is looked up, as its owner could point it anywhere."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"
