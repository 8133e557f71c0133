"""Who may call the service."""

import base64
import binascii
import hashlib
import hmac
import ipaddress
import urllib.parse
from collections.abc import Mapping
from functools import lru_cache

from sparsebandits.service.refusal import Refusal


class Guard:
    """Whoever has the key may make any call. If the service `is_open`, programs on this machine may make the
    ordinary ones without it, but no web page that a browser here shows.

    Such a page cannot send JSON to another site unasked. It could give its own name this machine's address, but the
    Host header would then show that name.
    """

    def __init__(self, key: str, is_open: bool) -> None:
        self.digest, self.is_open = hashlib.sha256(key.encode(errors="surrogateescape")).digest(), is_open

    def check(self, path: str, headers: Mapping[bytes, bytes], is_privileged: bool) -> None:
        """Refuse a call that may not be made."""
        if self.is_open and not _names_this_machine(headers.get(b"host", b"")):
            raise Refusal(403, "With no SPARSEBANDITS_KEY, the Host header must be localhost or a loopback address.")
        if is_privileged or not (self.is_open or path == "/health"):
            given = hashlib.sha256(_key_in(headers.get(b"authorization", b""))).digest()
            if not hmac.compare_digest(given, self.digest):
                where = " This route always needs it. It is in the .key file beside the database." * self.is_open
                raise Refusal(401, f"Give the service's key, as a bearer token or a Basic password.{where}")


def is_loopback(host: str) -> bool:
    """Whether only this machine can reach an address."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=16)
def _names_this_machine(header: bytes) -> bool:
    try:
        return b"@" not in header and is_loopback(urllib.parse.urlsplit("//" + header.decode()).hostname or "")
    except ValueError:
        return False


def _key_in(authorization: bytes) -> bytes:
    scheme, _, token = authorization.partition(b" ")
    if scheme.lower() != b"basic":
        return token.strip() if scheme.lower() == b"bearer" else b""
    try:
        return base64.b64decode(token).partition(b":")[2]
    except binascii.Error:
        return b""
