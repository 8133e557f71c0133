"""The routes."""

import asyncio
import contextlib
import hashlib
import json
import logging
import time
from collections.abc import Awaitable, Callable, Coroutine
from http import HTTPStatus
from typing import Annotated, Any, TypeVar

from fastapi import FastAPI, Header, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse
from fastapi.routing import APIRoute
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic_core import from_json, to_json
from starlette.exceptions import HTTPException
from starlette.types import Message, Receive, Scope, Send

from sparsebandits import registry
from sparsebandits.agent.agent import Agent
from sparsebandits.agent.overview import Overview, spending_of
from sparsebandits.core import limits
from sparsebandits.core.errors import InputError, notices, quoted, unknown
from sparsebandits.core.version import __version__
from sparsebandits.reports.agent_report import page_of
from sparsebandits.reports.inspection import Inspection, inspection_of
from sparsebandits.service import schema
from sparsebandits.service.backups import Backups
from sparsebandits.service.calls import ROUTES, Route, answer
from sparsebandits.service.guard import Guard
from sparsebandits.service.metrics import Metrics
from sparsebandits.service.refusal import Refusal
from sparsebandits.service.writer import Keyed, Writer
from sparsebandits.storage.flushing import Unconfirmed

T = TypeVar("T")

_JSON = "application/json"
_MOST_BESIDE, _KEY_LENGTH, _BODY_SECONDS = 8, 256, 10
# While the agent is busy for longer than this, /health gives the findings of its last look.
_HEALTH_SECONDS = 0.25
_QUICK_BYTES = 2**15
_QUICK = ROUTES.keys() - {"configure", "settle", "retract", "erase"}
_WATCHED = {f"/v1/{method}" for method in ("request", "decide", "rank", "decide_many", "reward", "reward_many")}
_PAGE_HEADERS = {
    "Refresh": "10",
    "Cache-Control": "no-store",
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-ancestors 'none'",
}
_KEY = "Repeated within 24 hours, the call has no second effect and gets the first reply."


class _Parsed(Request):
    """Pydantic's parser has read the body. Python's would take half of a surrogate pair, which no reply could hold."""

    async def json(self) -> Any:
        return self.scope["json"]


class _Route(APIRoute):
    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            return await handler(_Parsed(request.scope, request.receive))

        return handle


class Service:
    """An ASGI application: the guard and the metrics, round FastAPI's routes."""

    def __init__(self, agent: Agent, writer: Writer, guard: Guard, backups: Backups, most_arms: int) -> None:
        self.agent, self.writer, self.guard, self.backups, self.most_arms = agent, writer, guard, backups, most_arms
        self.name, self.metrics = backups.database.name, Metrics(lambda: self._look(has_segments=False))
        self.is_built_in = registry.is_built_in(writer.transactions.state.settings.policy)
        #: How many jobs run beside the writer.
        self.beside = 0
        self.under_way: dict[Keyed, asyncio.Task[bytes]] = {}
        #: The check that all callers of /health share, and what the last one found.
        self.checking: asyncio.Task[None] | None = None
        self.codes: list[str] = []
        errors: dict[int | str, Any] = {status: {"model": schema.Error} for status in ("4XX", "503", "504")}
        # FastAPI's pages of documentation would load scripts from the internet.
        api = FastAPI(title="sparsebandits", version=__version__, docs_url=None, redoc_url=None, responses=errors)
        api.router.route_class = _Route
        for method, route in ROUTES.items():
            summary = (getattr(Agent, method).__doc__ or "").partition("\n")[0]
            api.post(f"/v1/{method}", operation_id=method, summary=summary, response_model=route.reply)(
                self._post(method)
            )
        api.get("/health", response_model=schema.Ready)(self.health)
        api.head("/health", include_in_schema=False)(self.health)
        api.get("/v1/status", response_model=dict[str, Any])(self.status)
        api.get("/v1/lift", response_model=schema.Lift)(self.lift)
        api.get("/v1/segments", response_model=schema.Segments)(self.segments)
        api.get("/v1/spending", response_model=schema.Spending)(self.spending)
        api.get("/v1/health", response_model=schema.Findings)(self.findings)
        api.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})(self.figures)
        api.get("/", response_class=HTMLResponse)(self.page)
        api.add_exception_handler(RequestValidationError, _invalid)
        for kind in (Refusal, InputError, OSError, HTTPException):
            api.add_exception_handler(kind, _on_error)
        self.api, self.paths = api, {"/openapi.json", *_completed(api.openapi(), guard.is_open)["paths"]}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, path, statuses = time.perf_counter(), scope["path"], list[int]()

        async def counted(message: Message) -> None:
            if message["type"] == "http.response.start":
                self.metrics.count(
                    path if path in self.paths else "other", message["status"], time.perf_counter() - began
                )
                statuses.append(message["status"])
            elif path in _WATCHED:  # many are refused before they reach the agent
                cause = str(json.loads(message["body"])["error"]) if statuses[0] >= HTTPStatus.BAD_REQUEST else None
                self.writer.transactions.calls.note(f"to {path}", cause)
            await send(message)

        route = ROUTES.get(path.removeprefix("/v1/"))
        response: Callable[[Scope, Receive, Send], Awaitable[None]] = self.api
        try:
            self.guard.check(path, dict(scope["headers"]), route is not None and route.is_privileged)
            if scope["method"] == "POST" and route is not None:
                receive = await _with_body(scope, receive, route)
        except Exception as error:
            response = _refused(error)
        await response(scope, receive, counted)

    async def health(self) -> Response:
        """Whether it is ready to decide, and the codes of any findings. Those do not make it unready."""
        try:
            await self.writer.check_ready()
        except (OSError, InputError, Refusal):  # this route is open to all, so it names no file
            raise Refusal(503, "The database is not taking calls. The service's log has the cause.") from None
        if self.checking is None or self.checking.done():
            self.checking = asyncio.create_task(self._check_health())
        await asyncio.wait([self.checking], timeout=_HEALTH_SECONDS)
        codes = self.codes
        return Response(_dumped({"status": "ready"} | ({"findings": codes} if codes else {})), media_type=_JSON)

    async def _check_health(self) -> None:
        self.codes = list(dict.fromkeys(finding.code for finding in await asyncio.to_thread(self.agent.health)))

    async def findings(self) -> Response:
        """What is wrong with its rewards, its features, its calls or its disk."""
        found = await self._beside(self.agent.health)
        return Response(_dumped({"findings": [finding._asdict() for finding in found]}), media_type=_JSON)

    async def lift(self, against: str | None = None) -> Response:
        """The agent's mean reward less a rival's, for the same people."""

        def work() -> bytes:
            overview = Overview(self.writer.transactions)
            spelled = {str(arm): arm for arm in overview.known_arms if against not in overview.known_arms}
            return _dumped(overview.lift(None if against is None else spelled.get(against, against)).as_json())

        return Response(await self._beside(work), media_type=_JSON)

    async def segments(self) -> Response:
        """Who gets what, in the latest decisions."""
        found = await self._beside(lambda: Overview(self.writer.transactions).segments())
        return Response(_dumped({"segments": [segment._asdict() for segment in found]}), media_type=_JSON)

    async def spending(self) -> Response:
        """What the agent has spent, and was allowed to."""
        found = await self._beside(lambda: spending_of(self.writer.transactions))
        return Response(_dumped(found.as_json()), media_type=_JSON)

    async def status(self) -> Response:
        """Counts, arms, relevance and history, as `inspect --json` gives them."""
        return Response(await self._beside(lambda: _dumped(self._look().as_json())), media_type=_JSON)

    async def figures(self) -> Response:
        """Figures for Prometheus."""
        return Response(await self._beside(self.metrics.text), media_type=CONTENT_TYPE_LATEST)

    async def page(self) -> Response:
        """A page for people, which refreshes itself."""
        html = await self._beside(lambda: page_of(self._look(), f"The agent {self.name}").html())
        return HTMLResponse(html.encode(errors="replace"), headers=_PAGE_HEADERS)

    def _post(self, method: str) -> Callable[..., Awaitable[Response]]:
        async def post(
            request: Request,
            body: Any,
            key: Annotated[str | None, Header(alias="Idempotency-Key", description=_KEY)] = None,
        ) -> Response:
            try:
                reply = await self._answer(method, await request.json(), len(await request.body()), key)
            except Exception as error:
                return _refused(error)
            return Response(reply, media_type=_JSON)

        post.__annotations__["body"] = ROUTES[method].body
        return post

    async def _answer(self, method: str, body: dict[str, Any], size: int, key: str | None) -> bytes:
        keyed = _keyed(key, method, body)

        def work() -> bytes:
            return _dumped(answer(self.agent, self.backups, method, body, self.most_arms))

        if not ROUTES[method].is_long:
            is_quick = self.is_built_in and method in _QUICK and size < _QUICK_BYTES
            return await self.writer.call(work, keyed, is_quick)
        if keyed is None:
            return await self._beside(work)
        if keyed not in self.under_way:  # a caller who tires of waiting sends it again
            self.under_way[keyed] = task = asyncio.create_task(self._once(work, keyed))
            task.add_done_callback(lambda _: self.under_way.pop(keyed))
        return await asyncio.shield(self.under_way[keyed])

    async def _once(self, work: Callable[[], bytes], keyed: Keyed) -> bytes:
        if earlier := await self.writer.call(bytes, keyed, True):
            return earlier
        reply = await self._beside(work)
        with contextlib.suppress(Refusal, OSError):  # it is done, whether or not its reply can be kept
            await self.writer.call(lambda: reply, keyed, True)
        return reply

    async def _beside(self, work: Callable[[], T]) -> T:
        if self.beside >= _MOST_BESIDE:
            raise Refusal(429, "The service is busy with other long calls. Try again shortly.")
        self.beside += 1
        try:
            return await asyncio.to_thread(work)
        finally:
            self.beside -= 1

    def _look(self, has_segments: bool = True) -> Inspection:
        return inspection_of(self.writer.transactions, 0, has_segments)


async def _with_body(scope: Scope, receive: Receive, route: Route) -> Receive:
    """Take in a body of bounded size in bounded time, for FastAPI to read."""
    headers, parts, deadline = dict(scope["headers"]), list[bytes](), asyncio.get_running_loop().time() + _BODY_SECONDS
    promised, size, has_more = int(headers.get(b"content-length", 0)), 0, True
    while has_more and max(promised, size) <= route.most_bytes:
        message: Message = {}
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout_at(deadline):
                message = await receive()
        if message.get("type") != "http.request":
            raise Refusal(408, "The body did not come in time.")
        parts.append(message["body"])
        size, has_more = size + len(message["body"]), message["more_body"]
    if max(promised, size) > route.most_bytes:
        raise Refusal(413, f"The body is too large: the limit is {route.most_bytes:,} bytes.")
    if not (size or route.body.model_fields):
        parts, scope["headers"] = [b"{}"], [*(headers | {b"content-type": _JSON.encode()}).items()]
    elif headers.get(b"content-type", b"").split(b";")[0].strip().lower() != _JSON.encode():
        raise Refusal(415, "Send JSON, with the header Content-Type: application/json.")
    elif not size:  # it may have been lost on its way
        raise InputError("The request has no body. To give no arguments, send {}.")

    data = b"".join(parts)
    try:
        scope["json"] = from_json(data)
    except ValueError as error:
        raise InputError(f"The body is not valid JSON, or nests too deeply: {error}.") from None

    async def whole() -> Message:
        return {"type": "http.request", "body": data}

    return whole


async def _on_error(_: Request, error: Exception) -> Response:
    return _refused(error)


async def _invalid(request: Request, error: Any) -> Response:
    """The first thing that FastAPI has found wrong with a body."""
    fields, faults = ROUTES[request.scope["path"].removeprefix("/v1/")].body.model_fields, error.errors()
    fault = min(faults, key=lambda fault: (len(fault["loc"]), fault["type"] == "missing"))
    if len(fault["loc"]) == 1:
        return _refused(InputError('The body must be a JSON object, such as {"context": {"age": 64}}.'))
    if (key := fault["loc"][1]) not in fields:
        return _refused(unknown("key", key, fields))
    if key not in (body := await request.json()):
        return _refused(InputError(f"The body needs {quoted(key)}."))
    given, wanted = quoted(json.dumps(body[key]), 60)[1:-1], fields[key].description or f"{fault['msg']}."
    return _refused(InputError(f"`{key}` cannot be {given}. {wanted}"))


def _keyed(key: str | None, method: str, body: Any) -> Keyed | None:
    """A body is the same whatever its spacing and the order of its keys, but for those within a batch's rows."""
    if not key:
        return None
    limits.at_most("characters in the Idempotency-Key", len(key), _KEY_LENGTH)
    sort = {key: part for key, part in body.items() if key not in ("rows", "rewards")}  # too slow for the long ones
    call = (method + json.dumps(sort, sort_keys=True)).encode()
    call += b"".join(to_json(body[key]) for key in body.keys() - sort.keys())
    return Keyed(*(hashlib.blake2b(part, digest_size=16).digest() for part in (key.encode("latin-1"), call)))


def _dumped(reply: Any) -> bytes:
    return to_json(reply, inf_nan_mode="null")


def _refused(error: Exception) -> Response:
    """The reply to whatever went wrong. Only a fault of the policy's, or of ours, is a 500."""
    status, message, headers = 400, str(error), dict[str, str]()
    if isinstance(error, Refusal):
        status = error.status
    elif isinstance(error, HTTPException):
        status, message = error.status_code, f"{error.detail}. /openapi.json lists the routes."
        headers.update(error.headers or {})
    elif isinstance(error, Unconfirmed):
        status, message = 504, f"{message} Once the service is back, send it again with the same Idempotency-Key."
    elif isinstance(error, OSError):
        status = 503
        notices.warning(message)
    elif not isinstance(error, InputError):
        status, message = 500, f"The agent failed with a {type(error).__name__}. The service's log has the details."
        logging.getLogger("uvicorn.error").error("A call failed.", exc_info=error)
    if status == 401:
        headers["WWW-Authenticate"] = 'Basic realm="sparsebandits"'
    elif status in (429, 503):
        headers["Retry-After"] = "1"
    return Response(json.dumps({"error": message}), status, headers, _JSON)


def _completed(document: dict[str, Any], is_open: bool) -> dict[str, Any]:
    """The schema, with the key, of which FastAPI has not been told."""
    schemes = {scheme: {"type": "http", "scheme": scheme} for scheme in ("bearer", "basic")}
    document["components"]["securitySchemes"] = schemes
    privileged = [document["paths"][f"/v1/{name}"]["post"] for name, route in ROUTES.items() if route.is_privileged]
    for guarded in privileged if is_open else [document]:
        guarded["security"] = [{name: []} for name in schemes]
    document["paths"]["/health"]["get"]["security"] = []
    return document
