"""Health checks and metrics, which every process serves."""

import asyncio

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST

from rootcall.cases.limits import FullError
from rootcall.server.dependencies import TheAppState, problems
from rootcall.store.database import StoreError, promptly

router = APIRouter(tags=["operations"])


@router.get("/healthz")
async def alive() -> dict[str, str]:
    """Check that the process answers."""
    return {"status": "ok"}


@router.get("/readyz", responses=problems(503))
async def ready(app_state: TheAppState) -> dict[str, str]:
    """Check that the process can write to its store, and is not stopping."""
    if app_state.closing.is_set():
        raise FullError("this process is stopping")
    async with promptly():
        await asyncio.to_thread(app_state.service.store.check_writable)
    return {"status": "ok"}


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}, **problems(401)})
async def metrics(request: Request, app_state: TheAppState) -> Response:
    """Return metrics in Prometheus's text format. A token is needed only if `server.public_metrics` is false."""
    if not app_state.service.settings.public_metrics:
        await app_state.identify(request)
    try:
        async with promptly():
            text = await asyncio.to_thread(request.app.state.metrics.text)
    except StoreError:
        text = request.app.state.metrics.text(read_store=False)
    return Response(text, media_type=CONTENT_TYPE_LATEST)
