"""The routes, and what comes before each page: its form, the login, the CSRF token."""

import secrets
import threading
from collections.abc import Callable, Collection
from pathlib import Path
from urllib.parse import parse_qsl

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles

from effectgate import errors
from effectgate.inbox import deciding, looking
from effectgate.inbox.desk import Desk
from effectgate.inbox.guard import Guard
from effectgate.inbox.logins import HOME, LOGIN_SECONDS, Login, Logins
from effectgate.inbox.visit import Visit, render
from effectgate.sidecar.tokens import TokenStore
from effectgate.values import MAX_BYTES

View = Callable[[Visit], Response]
COOKIE = "effectgate"
MAX_LOGIN_BYTES = 32 * 1024
# A form spells one byte of an edit in up to eight: DEL is `%5Cu007f`.
MAX_FORM_BYTES = 9 * MAX_BYTES
_PAGES: dict[str, View] = {
    "/": looking.holds,
    "/hold": looking.hold,
    "/edit": deciding.edit,
    "/doubts": looking.doubts,
    "/doubt": looking.doubt,
    "/run": looking.run,
    "/claims": looking.claims,
    "/changes": looking.changes,
}
_ACTIONS: dict[str, View] = {
    "/approve": deciding.approve,
    "/edit": deciding.review,
    "/reject": deciding.reject,
    "/reuse": deciding.reuse,
    "/resolve": deciding.resolve,
    "/cancel": deciding.cancel,
}
_STATUSES = {errors.Forbidden: 403, errors.NotFound: 404, errors.Conflict: 409, errors.Misuse: 400}


class Inbox:
    """`app` is the ASGI application. A token's namespace is opened at its first request."""

    def __init__(self, path: str | Path, hosts: Collection[str]) -> None:
        self._path = path
        self.tokens = TokenStore(path, create=False)
        self._logins = Logins(self.tokens)
        self._desks: dict[str, Desk] = {}
        self._lock = threading.Lock()
        routes = [
            *(self._route("GET", home, *each) for home in ("", HOME) for each in _PAGES.items()),
            *(self._route("POST", HOME, *each) for each in _ACTIONS.items()),
            self._route("POST", HOME, "/logout", self._log_out),
            Route("/login", self._log_in, methods=["POST"]),
            Mount("/static", StaticFiles(packages=[("effectgate.inbox", "static")])),
        ]
        pages = Starlette(routes=routes, exception_handlers={errors.GateError: _problem})
        # Behind a proxy that ends TLS, such a redirect would send the secret path over http.
        pages.router.redirect_slashes = False
        self.app = Guard(pages, hosts)

    def close(self) -> None:
        for desk in self._desks.values():
            desk.gate.close()
        self.tokens.close()

    def _route(self, method: str, home: str, path: str, view: View) -> Route:
        async def endpoint(request: Request) -> Response:
            place, cookie = request.path_params.get("place", ""), request.cookies.get(COOKIE, "")
            login = await run_in_threadpool(self._logins.find, place, cookie)
            if login is None:
                if method == "POST":
                    return render("login", 401, then="/", problem="Log in, and do that again.")
                then = f"{path}?{request.url.query}".removesuffix("?")
                return render("login", 401, then=then, problem=None)
            fields = dict(request.query_params)
            if method == "POST":
                form = await _form(request, MAX_FORM_BYTES)
                if not secrets.compare_digest(form.get("csrf", "").encode(), login.csrf.encode()):
                    raise errors.Forbidden("That form is from another login. Load the page again.")
                fields |= form
            return await run_in_threadpool(lambda: view(Visit(login, self._desk(login), fields)))

        return Route(home + path, endpoint, methods=[method])

    def _desk(self, login: Login) -> Desk:
        namespace = login.caller.namespace
        with self._lock:
            if namespace not in self._desks:
                self._desks[namespace] = Desk(self._path, namespace)
            return self._desks[namespace]

    async def _log_in(self, request: Request) -> Response:
        form = await _form(request, MAX_LOGIN_BYTES)
        then = form.get("then", "/")
        if then.partition("?")[0] not in _PAGES:
            then = "/"
        try:
            login = await run_in_threadpool(self._logins.begin, form.get("token", "").strip())
        except errors.Forbidden as error:
            return render("login", 401, then=then, problem=error)
        response = RedirectResponse(login.home + then, 303)
        response.set_cookie(
            COOKIE,
            login.cookie,
            path=f"{login.home}/",
            max_age=LOGIN_SECONDS,
            # Not the request's scheme, which is http behind a proxy that ends TLS.
            secure=request.headers["origin"].startswith("https:"),
            httponly=True,
            samesite="lax",  # a link from a chat opens its hold, and no GET decides anything
        )
        return response

    def _log_out(self, visit: Visit) -> Response:
        self._logins.end(visit.login)
        response = RedirectResponse(f"{visit.login.home}/", 303)
        response.delete_cookie(COOKIE, path=f"{visit.login.home}/")
        return response


async def _form(request: Request, max_bytes: int) -> dict[str, str]:
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > max_bytes:
            raise HTTPException(413, f"This form takes at most {max_bytes:,} bytes.")
    try:
        return dict(parse_qsl(body.decode(), True, errors="strict", max_num_fields=8))
    except ValueError as error:
        raise errors.InvalidValue(f"That is not one of the inbox's forms: {error}") from None


def _problem(_: Request, error: Exception) -> Response:
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    return render("problem", status, problem=error)
