"""The routes."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import partial
from time import perf_counter
from typing import Any, cast

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from tsk_edge.errors import TskEdgeError, listing, quote
from tsk_edge.runtimes.server import protocol
from tsk_edge.runtimes.server.access import Access
from tsk_edge.runtimes.server.answers import Answer, answer_records, to_json
from tsk_edge.runtimes.server.metrics import Metrics
from tsk_edge.runtimes.server.models import ServedModel
from tsk_edge.version import __version__

_WATCH_SECONDS = 0.5
_SMALL_BODY = 4096  # up to here, handing the work to a thread costs more than doing it
_SMALL_MODEL = 20_000


def _json(value: Any, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(value), status, headers, "application/json")


class _Service:
    def __init__(self, models: Mapping[str, ServedModel], access: Access) -> None:
        self.models, self.access, self.metrics = models, access, Metrics()
        self.workers = ThreadPoolExecutor(2)  # few, as each large request unpacks to many times its size
        metrics = self.metrics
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

    async def respond(self, request: Request, model: ServedModel, work: Callable[..., Answer]) -> Response:
        start = perf_counter()
        requests, rows, out_of_range_rows, unfamiliar_rows, latency = self.series[model.name]
        requests.inc()
        body, predictor = await self.access.read_body(request), model.predictor
        if len(body) <= _SMALL_BODY and predictor.rule_base_.cells_per_row <= _SMALL_MODEL:
            answer = work(predictor, body)
        else:
            answer = await asyncio.get_running_loop().run_in_executor(self.workers, work, predictor, body)
        rows.inc(answer.rows)
        if answer.out_of_range_rows:
            out_of_range_rows.inc(answer.out_of_range_rows)
        if answer.unfamiliar_rows:
            unfamiliar_rows.inc(answer.unfamiliar_rows)
        latency.observe(perf_counter() - start)
        if answer.json_length is None:
            return Response(answer.body, media_type="application/json")
        return Response(answer.body, 200, {protocol.LENGTH_HEADER: str(answer.json_length)}, "application/octet-stream")

    async def predict(self, request: Request) -> Response:
        coverage = request.query_params.get("coverage") if request.scope["query_string"] else None
        return await self.respond(request, self.model_of(request), partial(answer_records, coverage=coverage))

    async def infer(self, request: Request) -> Response:
        model = self.model_of(request)
        work = partial(protocol.answer_tensors, model.name, json_length=request.headers.get(protocol.LENGTH_HEADER))
        return await self.respond(request, model, work)

    async def model_metadata(self, request: Request) -> Response:
        model = self.model_of(request)
        return _json(protocol.model_metadata(model.name, model.predictor))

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
        return Response(generate_latest(self.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def refuse(self, request: Request, error: Exception) -> Response:
        refusal = cast(HTTPException, HTTPException(400, str(error)) if isinstance(error, TskEdgeError) else error)
        self.metrics.errors.labels(request.scope.get("model", ""), refusal.status_code).inc()
        return _json({"error": refusal.detail}, refusal.status_code, refusal.headers)

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(_WATCH_SECONDS)
            for model in self.models.values():
                await asyncio.to_thread(model.refresh, self.metrics)

    @asynccontextmanager
    async def lifespan(self, app: Starlette) -> AsyncIterator[None]:
        watcher = asyncio.create_task(self.watch())
        with self.workers:
            yield
        watcher.cancel()


def create_app(models: Mapping[str, ServedModel], access: Access) -> Starlette:
    service = _Service(models, access)
    routes = [Route(path, service.predict, methods=["POST"]) for path in ("/predict", "/models/{name}/predict")]
    for model in ("/v2/models/{name}", "/v2/models/{name}/versions/{version}"):
        routes += [
            Route(f"{model}/infer", service.infer, methods=["POST"]),
            Route(f"{model}/ready", service.model_ready),
            Route(model, service.model_metadata),
        ]
    routes += [
        Route("/v2", service.server_metadata),
        Route("/v2/health/live", service.live),
        Route("/v2/health/ready", service.ready),
        Route("/metrics", service.report),
    ]
    handlers = {HTTPException: service.refuse, TskEdgeError: service.refuse}
    return Starlette(routes=routes, exception_handlers=handlers, lifespan=service.lifespan)
