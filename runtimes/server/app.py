"""The routes."""

import asyncio
import traceback
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial
from time import perf_counter
from typing import Any, cast

from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from tsk_edge.errors import TskEdgeError, listing, quote
from tsk_edge.runtimes.server import protocol
from tsk_edge.runtimes.server.access import Access, header
from tsk_edge.runtimes.server.connections import connection_of
from tsk_edge.runtimes.server.drift_metrics import DriftMetrics
from tsk_edge.runtimes.server.inference import Message
from tsk_edge.runtimes.server.json_text import to_json
from tsk_edge.runtimes.server.memory import (
    SMALL_BYTES,
    BudgetedResponse,
    discard_body,
    read_body,
    upload_budget,
    work_budget,
)
from tsk_edge.runtimes.server.metrics import Metrics
from tsk_edge.runtimes.server.models import ServedModel
from tsk_edge.runtimes.server.workers import Job, Workers
from tsk_edge.version import __version__

_WATCH_SECONDS = 0.5
_LENGTH_HEADER = protocol.LENGTH_HEADER.lower().encode()
_MODEL_PATHS = "/v2/models/{name}", "/v2/models/{name}/versions/{version}"
# For each route that runs a model: whether it takes records.
_INFERENCE = {"/predict": True, "/models/{name}/predict": True} | {f"{path}/infer": False for path in _MODEL_PATHS}


def _json(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(value), status, headers, "application/json")


class _Service:
    def __init__(self, models: Mapping[str, ServedModel], access: Access, metrics: Metrics) -> None:
        self.models, self.access, self.metrics = models, access, metrics
        self.upload_budget, self.work_budget = upload_budget(access.max_body), work_budget(access.max_body)
        self.workers = Workers(self.work_budget)
        self.scraping = asyncio.Lock()
        metrics.registry.register(DriftMetrics(models))
        counted = metrics.requests, metrics.rows, metrics.out_of_range_rows, metrics.unfamiliar_rows, metrics.latency
        self.series: dict[str, list[Any]] = {name: [metric.labels(name) for metric in counted] for name in models}

    def model_of(self, request: Request) -> ServedModel:
        self.access.admit(request)
        name, version = request.path_params.get("name", ""), request.path_params.get("version", protocol.VERSION)
        if not name and len(self.models) == 1:
            [name] = self.models
        if name not in self.models:
            problem = "use /models/NAME/predict" if not name else f"there is no model {quote(name)}"
            raise HTTPException(404, f"{problem}; this server has {listing(list(self.models))}")
        if version != protocol.VERSION:
            raise HTTPException(
                404, f"there is no version {quote(version)}; a model has version {protocol.VERSION} alone"
            )
        request.scope["model"] = name
        return self.models[name]

    def reply(self, request: Request, body: bytes, media_type: str, headers: dict[str, str] | None = None) -> Response:
        """For an answer that may be large, and so counts as held until the client has read it."""
        if len(body) <= SMALL_BYTES:
            connection_of(request).answer_in_one_packet()
            return Response(body, 200, headers, media_type)
        self.work_budget.hold(connection_of(request), len(body))
        return BudgetedResponse(body, headers, media_type, self.work_budget)

    async def respond(self, request: Request, has_records: bool) -> Response:
        model, start = self.model_of(request), perf_counter()
        requests, rows, out_of_range_rows, unfamiliar_rows, latency = self.series[model.name]
        requests.inc()
        connection = connection_of(request)
        try:
            body = await read_body(request, self.access.max_body, self.upload_budget)
            message = Message(body, None if has_records else header(request, _LENGTH_HEADER))
            job = Job(model.name, model.loaded, message, request.scope["query_string"], has_records)
            answer = await self.workers.run(job, connection)
        finally:
            self.upload_budget.release(connection)
        if answer.json_length is None:
            response = self.reply(request, answer.body, "application/json")
        else:
            headers = {protocol.LENGTH_HEADER: str(answer.json_length)}
            response = self.reply(request, answer.body, "application/octet-stream", headers)
        rows.inc(answer.rows)
        if answer.out_of_range_rows:
            out_of_range_rows.inc(answer.out_of_range_rows)
        if answer.unfamiliar_rows:
            unfamiliar_rows.inc(answer.unfamiliar_rows)
        if answer.bad_rows:
            self.metrics.bad_rows.labels(model.name).inc(answer.bad_rows)
        latency.observe(perf_counter() - start)
        return response

    async def model_metadata(self, request: Request) -> Response:
        model = self.model_of(request)
        return self.reply(request, to_json(protocol.model_metadata(model.name, model.predictor)), "application/json")

    async def model_ready(self, request: Request) -> Response:
        return _json({"name": self.model_of(request).name, "ready": True})

    async def server_metadata(self, request: Request) -> Response:
        self.access.admit(request)
        return _json({"name": "tsk-edge", "version": __version__, "extensions": ["binary_tensor_data"]})

    async def live(self, request: Request) -> Response:
        return _json({"live": True})

    async def ready(self, request: Request) -> Response:
        return _json({"ready": True})  # the port opens only once every model has passed its self-test

    async def report(self, request: Request) -> Response:
        self.access.admit(request)
        encode, media_type = choose_encoder(",".join(request.headers.getlist("accept")))
        async with self.scraping:  # one at a time and in a thread, as the drift monitors do their work now
            page = await asyncio.to_thread(encode, self.metrics.registry)
        return self.reply(request, page, media_type)

    async def refuse(self, request: Request, error: Exception) -> Response:
        refusal = cast(HTTPException, HTTPException(400, str(error)) if isinstance(error, TskEdgeError) else error)
        # The frames hold the body, which no budget counts any more, while this waits for the client.
        traceback.clear_frames(error.__traceback__)
        connection = connection_of(request)
        if not connection.is_dismissed:  # which is counted already
            self.metrics.count_refusal(request.scope.get("model", ""), refusal.status_code)
        if connection.would_close_during_upload():
            await discard_body(request)
        return _json({"error": refusal.detail}, refusal.status_code, refusal.headers)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            for model in self.models.values():
                await asyncio.to_thread(model.refresh, self.metrics)

    @asynccontextmanager
    async def lifespan(self, app: Starlette) -> AsyncIterator[None]:
        watcher = asyncio.create_task(self.watch())
        yield
        watcher.cancel()
        self.workers.stop()


def _with_shortcuts(app: Starlette, service: _Service) -> ASGIApp:
    """A fast path: inference skips Starlette's middleware and its search for the route."""
    shortcuts = {
        path.format(name=name, version=protocol.VERSION): ({"name": name} if "{name}" in path else {}, has_records)
        for path, has_records in _INFERENCE.items()
        for name in service.models
    }

    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "POST" or scope["path"] not in shortcuts:
            return await app(scope, receive, send)
        scope["path_params"], has_records = shortcuts[scope["path"]]
        request = Request(scope, receive)
        try:
            response = await service.respond(request, has_records)
        except (HTTPException, TskEdgeError) as error:
            response = await service.refuse(request, error)
        await response(scope, receive, send)

    return serve


def create_app(models: Mapping[str, ServedModel], access: Access, metrics: Metrics) -> ASGIApp:
    service = _Service(models, access, metrics)
    routes = [
        Route(path, partial(service.respond, has_records=has_records), methods=["POST"])
        for path, has_records in _INFERENCE.items()
    ]
    for path in _MODEL_PATHS:
        routes += [Route(f"{path}/ready", service.model_ready), Route(path, service.model_metadata)]
    routes += [
        Route("/v2", service.server_metadata),
        Route("/v2/health/live", service.live),
        Route("/v2/health/ready", service.ready),
        Route("/metrics", service.report),
    ]
    handlers = {HTTPException: service.refuse, TskEdgeError: service.refuse}
    return _with_shortcuts(Starlette(routes=routes, exception_handlers=handlers, lifespan=service.lifespan), service)
