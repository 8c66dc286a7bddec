"""Addresses of databases and object stores, and the passwords in them, which no output may hold."""

from __future__ import annotations

import re
from urllib.parse import quote, unquote

_ADDRESS = re.compile(r"[A-Za-z][\w+]+://")
# People do not escape the marks in a password, so it runs to the last @. A `Path` halves the //.
_AFTER_USER = re.compile(r'(?:(?<=\w://)|(?<=\w:/))([^:/\s"]*):((?:[^"\\\n]|\\.)*)@')
_IN_QUERY = re.compile(r'(?i)([?&;][\w-]*(?:password|passwd|pwd|secret|token|sig|key)[\w-]*=)([^&;\s"]*)')


def is_address(data: object) -> bool:
    """Whether this is text such as postgresql://host/name, and no path."""
    return isinstance(data, str) and bool(_ADDRESS.match(data))


def without_passwords(text: str) -> str:
    """Any text, less the password of each address in it."""
    if ":/" not in text:
        return text
    return _IN_QUERY.sub(r"\1", _AFTER_USER.sub(r"\1@", text))


def with_escaped_password(address: str) -> str:
    """The address as a library can take it apart."""
    return _AFTER_USER.sub(lambda found: f"{found[1]}:{quote(unquote(found[2]), safe='')}@", address, count=1)


def scrubbed(message: str, address: str) -> str:
    """A driver's message, less the address's passwords in any spelling."""
    for found in (*_AFTER_USER.finditer(address), *_IN_QUERY.finditer(address)):
        for secret in filter(None, {found[2], unquote(found[2]), quote(unquote(found[2]), safe="")}):
            message = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", "…", message)
    return without_passwords(message)
