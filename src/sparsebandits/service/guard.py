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
    """With a key, whoever has it. With none, programs on this machine, but no web page that a browser here shows.

    Such a page cannot send JSON to another site unasked. It could give its own name this machine's address, but the
    Host header would then show that name.
    """

    def __init__(self, key: str | None) -> None:
        self.digest = None if key is None else hashlib.sha256(key.encode(errors="surrogateescape")).digest()

    def check(self, method: str, path: str, headers: Mapping[bytes, bytes]) -> None:
        """Refuse a call that may not be made."""
        if self.digest is None:
            if not _names_this_machine(headers.get(b"host", b"")):
                raise Refusal(
                    403, "With no SPARSEBANDITS_KEY, the Host header must be localhost or a loopback address."
                )
        elif path != "/health":
            given = hashlib.sha256(_key_in(headers.get(b"authorization", b""))).digest()
            if not hmac.compare_digest(given, self.digest):
                raise Refusal(401, "Give the service's key, as a bearer token or a Basic password.")
        if method == "POST" and headers.get(b"content-type", b"").split(b";")[0].strip().lower() != b"application/json":
            raise Refusal(415, "Send JSON, with the header Content-Type: application/json.")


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
