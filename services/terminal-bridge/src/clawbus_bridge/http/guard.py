"""What every request must pass before a route sees it: the token, and the limits."""

from contextlib import ExitStack
from itertools import chain
from secrets import compare_digest

from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from clawbus_bridge.http.capacity import SMALL_BODY, Caller, Capacity, parsed_size, read_body, replaying
from clawbus_bridge.http.connections import LARGEST_HEAD, LimitedConnection, head_too_large
from clawbus_bridge.http.credentials import Credentials, bearer
from clawbus_bridge.http.errors import ApiError
from clawbus_common.config.live import LiveConfig
from clawbus_common.text.i18n import tr

OPEN_PATHS = ("/healthz", "/readyz")
LARGEST_BODY = 20 * 1024 * 1024
HOOKS = "/hooks/"
OTA_PATHS = ("/xiaozhi/ota/", "/xiaozhi/ota")
ACTIVATION_PATH = "/xiaozhi/ota/activate"
DEVICE_SOCKET_PATHS = ("/xiaozhi/v1/", "/xiaozhi/v1")
DASHBOARD = "/dashboard"
DASHBOARD_API = "/dashboard/api/"
SIGN_IN_PATH = "/dashboard/sign-in"
LARGEST_SIGN_IN = 1024
DASHBOARD_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    """ASGI middleware that identifies the caller, and reads the body within that caller's limits."""

    def __init__(self, app: ASGIApp, config: LiveConfig) -> None:
        self._app = app
        self._config = config
        self._credentials = Credentials(config)
        self._capacity = Capacity()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if _is_dashboard(scope):
            send = _with_dashboard_headers(scope["path"], send)
        with ExitStack() as held:
            held.callback(LimitedConnection.of(scope).request_ended)
            try:
                receive = await self._admit(scope, receive, held)
            except ApiError as error:
                await error.response(scope, receive, send)
            except ClientDisconnect:
                pass
            else:
                await self._app(scope, receive, send)

    async def _admit(self, scope: Scope, receive: Receive, held: ExitStack) -> Receive:
        """Raises `ApiError` for a request that is refused, and else returns a `receive` that gives its body again."""
        path, headers = scope["path"], Headers(scope=scope)
        if len(path) + len(scope["query_string"]) + sum(map(len, chain(*headers.raw))) > LARGEST_HEAD:
            raise head_too_large()
        caller = self._identify(scope, headers.get("authorization", ""))
        # A device's route checks its token at once, and a refusal closes the socket.
        if caller == "owner" or scope["type"] == "websocket":
            held.enter_context(LimitedConnection.of(scope).trusted())
        if scope["type"] != "http" or path in OPEN_PATHS:
            return receive
        reserve = held.enter_context(self._capacity.slot(caller))

        def check_size(size: int) -> None:
            _check_size(path, caller, size)
            reserve(size)

        check_size(int(headers.get("content-length", 0)))
        body = await read_body(receive, check_size)
        reserve(parsed_size(body))
        return replaying(body, receive)

    def _identify(self, scope: Scope, authorization: str) -> Caller:
        if scope["path"].startswith(DASHBOARD_API):
            self._check_sign_in(authorization)
        elif _needs_no_token(scope):
            return "anyone"
        else:
            self._check_token(scope["path"], authorization)
        return "hook" if scope["path"].startswith(HOOKS) else "owner"

    def _check_sign_in(self, authorization: str) -> None:
        if not self._credentials.accepts(bearer(authorization)):
            message = tr("You are not signed in. Run `clawbus dashboard` for a link.")
            raise ApiError(401, message, kind="unauthorized", headers={"WWW-Authenticate": "Bearer"})

    def _check_token(self, path: str, authorization: str) -> None:
        """Checks the gateway's token or a hook's, from loopback too: a local proxy makes everyone look local."""
        given = bearer(authorization)
        config = self._config.current
        is_hook = path.startswith(HOOKS)
        if is_hook:
            hook = config.hooks.get(path.removeprefix(HOOKS))
            token = hook.token if hook else None
        else:
            token = config.gateway.auth.token
        if not (token and compare_digest(given.encode("latin-1"), token.encode())):
            message = _bad_hook_token(given) if is_hook else _bad_gateway_token(given)
            raise ApiError(401, message, kind="unauthorized", headers={"WWW-Authenticate": "Bearer"})


def _bad_hook_token(given: str) -> str:
    problem = tr("The hook's token is wrong.") if given else tr("The hook's token is missing.")
    return tr(
        "{problem} Send `Authorization: Bearer <token>`, with hooks.<name>.token from the config.",
        problem=problem,
    )


def _bad_gateway_token(given: str) -> str:
    problem = tr("The gateway token is wrong.") if given else tr("The gateway token is missing.")
    return tr(
        "{problem} Send `Authorization: Bearer <token>`, with gateway.auth.token from the config "
        "or CLAWBUS_GATEWAY_TOKEN from the home's .env.",
        problem=problem,
    )


def _needs_no_token(scope: Scope) -> bool:
    """Whether anyone may ask. A device has no token before it is paired, and its socket checks the one it gets."""
    if scope["type"] == "websocket":
        return scope["path"] in DEVICE_SOCKET_PATHS
    return scope["path"] in (*OPEN_PATHS, *OTA_PATHS, ACTIVATION_PATH) or _is_dashboard(scope)


def _is_dashboard(scope: Scope) -> bool:
    return scope["type"] == "http" and f"{scope['path']}/".startswith(f"{DASHBOARD}/")


def _with_dashboard_headers(path: str, send: Send) -> Send:
    caching = {"Cache-Control": "no-store" if path.startswith((DASHBOARD_API, SIGN_IN_PATH)) else "no-cache"}

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            MutableHeaders(scope=message).update(DASHBOARD_HEADERS | caching)
        await send(message)

    return send_with_headers


def _check_size(path: str, caller: Caller, size: int) -> None:
    if path == SIGN_IN_PATH and size > LARGEST_SIGN_IN:
        raise ApiError(413, tr("The body is too large for a sign-in."))
    if caller == "hook" and size > SMALL_BODY:
        raise ApiError(413, tr("The body is too large: a hook takes {limit} KiB.", limit=SMALL_BODY // 1024))
    if caller == "anyone" and size > SMALL_BODY:
        raise ApiError(
            413, tr("The body is too large: this path takes {limit} KiB.", limit=SMALL_BODY // 1024)
        )
    if size > LARGEST_BODY:
        raise ApiError(
            413, tr("The request body is too large: the limit is {limit} MiB.", limit=LARGEST_BODY // 2**20)
        )
