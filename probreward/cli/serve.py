"""`probreward serve`."""

import os
import socket
from contextlib import closing
from typing import Any

from probreward.integrations.merging import load_merger

TOKEN_VARIABLE = "PROBREWARD_TOKEN"  # not a flag, which every user of the machine could read
BACKLOG = 4096


def run(model: str, host: str, port: int, **options: Any) -> None:
    try:
        import uvicorn

        from probreward.integrations.server import is_loopback, make_app
    except ModuleNotFoundError as error:
        raise ValueError(
            f'serve needs {error.name}. In the clone: pip install ".[serve]"'
        ) from error

    token = os.environ.get(TOKEN_VARIABLE) or None
    if token is None and not is_loopback(host):
        raise ValueError(
            f"Others could reach {host!r}. Set {TOKEN_VARIABLE} to a long secret first."
        )
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    # Bound first: a port in use shows at once, and early clients wait for the model to load.
    with (
        socket.create_server((host, port), family=family, backlog=BACKLOG) as listener,
        closing(load_merger(model, **options)) as merger,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        print(f"Serving on {host}, port {listener.getsockname()[1]}", flush=True)
        app = make_app(merger, token)
        config = uvicorn.Config(app, log_level="warning", backlog=BACKLOG, timeout_keep_alive=600)
        uvicorn.Server(config).run([listener])
