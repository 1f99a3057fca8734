"""The whole web application: the page and both APIs, behind their guards."""

from collections.abc import Sequence
from pathlib import Path

import gradio as gr
from fastapi import FastAPI
from starlette.types import ASGIApp, Receive, Scope, Send

from experiments import limits
from experiments.spec.model_chains import admitting
from workbench.server.access.admitting_queue import AdmittingQueue
from workbench.server.access.confinement import Confinement
from workbench.server.access.gate import Gate
from workbench.server.access.login import Login, without_login
from workbench.server.endpoints import Endpoints
from workbench.server.openai.routes import OpenAIRoutes
from workbench.ui import page


def build(
    queue: AdmittingQueue,
    openai: OpenAIRoutes,
    transfers: Path,
    logins: Sequence[str],
    port: int,
    session_s: float,
) -> ASGIApp:
    blocks = page.build(queue, queue.admission.menu)
    Endpoints(queue).add_to(blocks)
    routes = FastAPI(openapi_url=None)
    routes.mount("/v1", openai)
    # Each is given, since Gradio would otherwise take it from the environment.
    gr.mount_gradio_app(
        routes,
        blocks,
        "/",
        server_port=port,
        max_file_size=limits.BUNDLE.most,
        show_error=False,
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        mcp_server=False,
        pwa=False,
        **page.appearance(),
    )
    confined = Confinement(routes, transfers)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        with admitting(queue.admission.admit):
            await confined(scope, receive, send)

    return Gate(Login(app, logins, port, session_s) if logins else without_login(app), owner_only=not logins)
