"""Reads the body of a form."""

from typing import Annotated
from urllib.parse import parse_qs

from fastapi import Depends, HTTPException, Request

_MAX_BYTES = 4096


async def _fields(request: Request) -> dict[str, str]:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > _MAX_BYTES:
            raise HTTPException(413, f"A form has at most {_MAX_BYTES} characters. Nothing was changed.")
    return {name: values[0] for name, values in parse_qs(body.decode(errors="replace")).items()}


Form = Annotated[dict[str, str], Depends(_fields)]
