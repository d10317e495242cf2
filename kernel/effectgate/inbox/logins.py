"""Who is logged in. A browser keeps a random name for its login, never the gate's token.

Browsers send a host's cookies to all its ports, where an agent may have started a server. So each
login's pages are under a secret path, and its cookie is sent only with requests for that path.
"""

import secrets
import threading
import time
from dataclasses import dataclass, field

from effectgate.errors import Forbidden
from effectgate.sidecar.tokens import Caller, Role, TokenStore

HOME = "/at/{place}"
LOGIN_SECONDS = 12 * 3600
MAX_LOGINS_PER_TOKEN = 16


@dataclass(eq=False)
class Login:
    caller: Caller
    token: str = field(repr=False)
    until: float
    cookie: str = field(default_factory=secrets.token_urlsafe, repr=False)
    place: str = field(default_factory=lambda: secrets.token_urlsafe(16), repr=False)
    csrf: str = field(default_factory=secrets.token_urlsafe, repr=False)
    notice: str | None = None  # what the last decision did, for the next page to say

    @property
    def home(self) -> str:
        return HOME.format(place=self.place)


class Logins:
    def __init__(self, tokens: TokenStore) -> None:
        self._tokens = tokens
        self._by_cookie: dict[str, Login] = {}
        self._lock = threading.Lock()

    def begin(self, token: str) -> Login:
        caller = self._tokens.authenticate(token)
        if caller is None:
            raise Forbidden("That token is unknown or revoked.")
        if caller.role is Role.AGENT:
            raise Forbidden("That is an agent's token. Use an approver's, auditor's or admin's.")
        login = Login(caller, token, time.time() + LOGIN_SECONDS)
        with self._lock:
            self._by_cookie[login.cookie] = login
            own = [each for each in self._by_cookie.values() if each.caller == caller]
            for oldest in own[:-MAX_LOGINS_PER_TOKEN]:
                del self._by_cookie[oldest.cookie]
        return login

    def find(self, place: str, cookie: str) -> Login | None:
        """The token is looked up each time, so that revoking it ends its logins at once."""
        login = self._by_cookie.get(cookie)
        if login is None or not secrets.compare_digest(place.encode(), login.place.encode()):
            return None
        is_live = time.time() < login.until and self._tokens.authenticate(login.token)
        return login if is_live else None

    def end(self, login: Login) -> None:
        with self._lock:
            self._by_cookie.pop(login.cookie, None)
