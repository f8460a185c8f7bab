"""Access control: the token, the login page, and the refusal of requests from other sites."""

import hmac
from collections.abc import Awaitable, Callable

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from console.dashboard.forms import Form
from console.dashboard.listener import TOKEN_VARIABLE, is_loopback
from console.dashboard.rendering import problem, render

_COOKIE = "steadyhand"
_MONTH = 30 * 86_400
_PUBLIC_PATHS = ("/login", "/logout", "/static/")
_HEADERS = {
    # Plotly styles its charts inline.
    "Content-Security-Policy": "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; "
    "base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}

router = APIRouter()


async def check_access(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    request.state.signed_in = _is_signed_in(request)
    response = _refusal(request) or await call_next(request)
    response.headers.update(_HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    return response


@router.get("/login")
async def login_form(request: Request) -> Response:
    return RedirectResponse("/", 303) if _is_signed_in(request) else render(request, "login.html", wrong=False, to="/")


@router.post("/login")
async def login(request: Request, form: Form) -> Response:
    to = form.get("to", "")
    to = to if to.startswith(("/desks/", "/cycles/")) else "/"
    secret = request.app.state.token
    if secret is None or not _secrets_match(form.get("token", "").strip(), secret):
        return render(request, "login.html", 401, wrong=True, to=to)
    response = RedirectResponse(to, 303)
    secure = request.headers.get("origin", "").startswith("https:")
    response.set_cookie(_COOKIE, _session_cookie(secret), _MONTH, httponly=True, secure=secure, samesite="lax")
    return response


@router.post("/logout")
async def logout() -> Response:
    response = RedirectResponse("/login", 303)
    response.delete_cookie(_COOKIE)
    return response


def _refusal(request: Request) -> Response | None:
    path = request.scope["path"]
    if path == "/healthz":
        return None
    # A site can point a name of its own at 127.0.0.1, and its pages would then count as this one's.
    if request.app.state.token is None and not is_loopback(request.url.hostname):
        why = f"Without a token the dashboard answers only as localhost. To use another name, set {TOKEN_VARIABLE}."
        return problem(request, 403, "Refused", why)
    if request.method not in ("GET", "HEAD") and _from_another_site(request):
        return problem(request, 403, "Refused", "That request came from another site's page. Nothing was changed.")
    if not (path.startswith(_PUBLIC_PATHS) or _is_signed_in(request)):
        page = f"{path}?{request.url.query}".removesuffix("?")
        response = render(request, "login.html", 401, wrong=False, to=page if request.method == "GET" else "/")
        response.headers["WWW-Authenticate"] = "Bearer"
        return response
    return None


def _from_another_site(request: Request) -> bool:
    """Checks two headers that no page can forge. A browser sends one with every POST, and a script sends neither."""
    if site := request.headers.get("sec-fetch-site"):
        return site != "same-origin"
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def _is_signed_in(request: Request) -> bool:
    if (secret := request.app.state.token) is None:
        return True
    bearer = request.headers.get("authorization", "").removeprefix("Bearer ")
    return _secrets_match(bearer, secret) or _secrets_match(request.cookies.get(_COOKIE, ""), _session_cookie(secret))


def _session_cookie(secret: str) -> str:
    """Derives the cookie that a browser keeps in place of the token, so a new token ends every session."""
    return hmac.new(secret.encode(), b"dashboard", "sha256").hexdigest()


def _secrets_match(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(), wanted.encode())
