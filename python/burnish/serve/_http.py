"""The HTTP endpoints, and the bounds on what they admit. It knows replicas only as a function."""

import asyncio
import logging
import time
import zlib
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from .. import _core
from . import _protocol
from ._batcher import Batcher
from ._metrics import Metrics
from ._model import Arrays, Description
from ._options import Limits
from ._protocol import VERSION, RequestError

#: Runs the named model on a replica. It raises a `RequestError` of 400 if the engine refuses the inputs.
Execute = Callable[[str, Arrays], Awaitable[Arrays]]
#: One batch runs while the next is on its way.
BATCHES_PER_REPLICA = 2
_JSON_SIZE = "Inference-Header-Content-Length"


class Endpoint:
    """One model's requests, from the first byte of the body to the response."""

    def __init__(
        self, name: str, model: Description, execute: Execute, replicas: int, limits: Limits, metrics: Metrics
    ) -> None:
        self.name = name
        self.metadata, self.config = _protocol.model_metadata(name, model), _protocol.model_config(name, model)
        self._model, self._execute, self._limits, self._metrics = model, execute, limits, metrics
        self._batcher = Batcher(model, self._run_batch, replicas * BATCHES_PER_REPLICA, limits.max_delay)
        self._admitted = 0
        metrics.queued.labels(name).set_function(lambda: self._admitted)

    async def infer(self, request: Request) -> Response:
        start = time.perf_counter()
        try:
            response = await self._admit(request)
            self._metrics.request_seconds.labels(self.name).observe(time.perf_counter() - start)
        except RequestError as error:
            response = _error(str(error), error.status)
        except ClientDisconnect:
            response = _error("the client left before it had sent the whole request", 400)
        except Exception as error:
            logging.getLogger("burnish").exception("a request to '%s' failed", self.name)
            response = _error(f"the server failed with {type(error).__name__}; its log has the cause", 500)
        self._metrics.requests.labels(self.name, response.status_code).inc()
        return response

    async def _admit(self, request: Request) -> Response:
        # This comes before the body is read, so that the queue bounds memory too.
        if self._admitted >= self._limits.max_queue:
            raise RequestError(f"model '{self.name}' is overloaded, with {self._admitted} requests; try again", 503)
        self._admitted += 1
        try:
            return await _within(self._limits.timeout, self._answer(request))
        finally:
            self._admitted -= 1

    async def _answer(self, request: Request) -> Response:
        body = await _read_body(request, self._limits.max_request_bytes)
        json_size = request.headers.get(_JSON_SIZE, str(len(body)))
        if not json_size.isdecimal() or len(json_size) > 18:
            raise RequestError(f"{_JSON_SIZE} must be a number of bytes, but is '{json_size[:40]}'")
        call = _protocol.decode_request(body, int(json_size), self._model)
        outputs = await _within(call.timeout, self._batcher.run(call.inputs))
        content, size = _protocol.encode_response(self.name, call, outputs)
        if size is None:
            return Response(content, media_type="application/json")
        return Response(content, headers={_JSON_SIZE: str(size)}, media_type="application/octet-stream")

    async def _run_batch(self, inputs: Arrays) -> Arrays:
        with self._metrics.batch_seconds.labels(self.name).time():
            return await self._execute(self.name, inputs)


def make_app(
    models: Mapping[str, Description], execute: Execute, replicas: int, running: Callable[[], int], limits: Limits
) -> Starlette:
    """`running` gives how many of the `replicas` are up."""
    metrics = Metrics()
    metrics.replicas.set_function(running)
    endpoints = {name: Endpoint(name, model, execute, replicas, limits, metrics) for name, model in models.items()}

    def find(request: Request) -> Endpoint:
        name, version = request.path_params["name"], request.path_params.get("version", VERSION)
        if name not in endpoints:
            raise HTTPException(404, f"there is no model '{name}'; the models are {', '.join(endpoints)}")
        if version != VERSION:
            raise HTTPException(404, f"model '{name}' has only version {VERSION}, not {version}")
        return endpoints[name]

    def readiness(**fields: str) -> Response:
        # The protocol says false with a status from 400 to 499.
        return JSONResponse(fields | {"ready": running() > 0}, 200 if running() else 400)

    def index() -> list[dict[str, str]]:
        return [{"name": name, "version": VERSION, "state": "READY" if running() else "UNAVAILABLE"} for name in models]

    async def infer(request: Request) -> Response:
        return await find(request).infer(request)

    extensions = ["binary_tensor_data", "classification", "model_configuration"]
    server = {"name": "burnish", "version": _core.version, "extensions": extensions}
    routes = []
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        routes += [
            Route(model + "/infer", infer, methods=["POST"]),
            _route(model, lambda request: JSONResponse(find(request).metadata)),
            _route(model + "/config", lambda request: JSONResponse(find(request).config)),
            _route(model + "/ready", lambda request: readiness(name=find(request).name)),
        ]
    routes += [
        _route("/v2", lambda _: JSONResponse(server)),
        _route("/v2/health/live", lambda _: JSONResponse({"live": True})),
        _route("/v2/health/ready", lambda _: readiness()),
        _route("/v2/repository/index", lambda _: JSONResponse(index()), "POST"),
        _route("/metrics", lambda _: Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)),
    ]
    return Starlette(routes=routes, exception_handlers={HTTPException: _refuse})


def _route(path: str, answer: Callable[[Request], Response], method: str = "GET") -> Route:
    async def on_the_loop(request: Request) -> Response:
        return answer(request)

    return Route(path, on_the_loop, methods=[method])


async def _refuse(request: Request, error: Any) -> Response:
    return _error(f"{request.method} {request.url.path}: {error.detail}", error.status_code)


def _error(message: str, status: int) -> Response:
    # A message may quote a name from the request, which JSON lets be invalid Unicode.
    text = message.encode(errors="replace").decode()
    return JSONResponse({"error": text}, status, {"Retry-After": "1"} if status == 503 else None)


async def _within(seconds: float | None, work: Awaitable[Any]) -> Any:
    try:
        return await asyncio.wait_for(work, seconds)
    except asyncio.TimeoutError:
        raise RequestError(f"the request was not answered within its timeout of {seconds:g} s", 504) from None


async def _read_body(request: Request, limit: int) -> bytes:
    too_large = RequestError(f"the request is over the limit of {limit} bytes, which --max-request-bytes sets", 413)
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        if (size := size + len(chunk)) > limit:
            raise too_large
    body = b"".join(chunks)

    encoding = request.headers.get("Content-Encoding", "identity")
    if encoding == "identity":
        return body
    if encoding not in ("gzip", "deflate"):
        raise RequestError(f"Content-Encoding must be gzip or deflate, but is '{encoding}'", 415)
    stream = zlib.decompressobj(zlib.MAX_WBITS + (16 if encoding == "gzip" else 0))
    try:
        body = await asyncio.to_thread(stream.decompress, body, limit + 1)
    except zlib.error as error:
        raise RequestError(f"the body is not valid {encoding}: {error}") from error
    if len(body) > limit:
        raise too_large
    if not stream.eof or stream.unused_data:
        raise RequestError(f"the body is not one whole {encoding} stream")
    return body
