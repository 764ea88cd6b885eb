"""Puts the parts together. `python -m rig.server PORT` serves until it is stopped."""

import logging
import os
import sys
import tempfile
import threading
from pathlib import Path

from moto.moto_server.werkzeug_app import DomainDispatcherApplication, MotoRequestHandler, create_backend_app
from werkzeug.serving import BaseWSGIServer, make_server, make_ssl_devcert

from rig.calls import Recorder
from rig.gaps import close_gaps
from rig.lambdas import Lambdas


class Rig:
    """There can be one in a process, since moto's state is global."""

    def __init__(self, folder: Path, port: int = 0) -> None:
        close_gaps()
        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        self.recorder = Recorder(DomainDispatcherApplication(create_backend_app))
        self._server = make_server(
            "127.0.0.1", port, self.recorder, threaded=True, request_handler=MotoRequestHandler
        )
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self.lambdas = Lambdas(folder, self.url)
        # Where a state machine finds the other services.
        os.environ["MOTO_PORT"] = str(self._server.server_port)
        threading.Thread(target=self._server.serve_forever, daemon=True).start()

    def serve_tls(self, folder: Path) -> tuple[BaseWSGIServer, str]:
        """A second door to the same account, with a certificate that nobody trusts. Gives its file too."""
        files = make_ssl_devcert(str(folder / "private-ca"), cn="localhost")
        server = make_server(
            "127.0.0.1",
            0,
            self.recorder,
            threaded=True,
            request_handler=MotoRequestHandler,
            ssl_context=files,
        )
        threading.Thread(target=server.serve_forever, daemon=True).start()
        return server, files[0]

    def close(self) -> None:
        self.lambdas.close()
        self._server.shutdown()


if __name__ == "__main__":
    Rig(Path(tempfile.gettempdir()), int(sys.argv[1]))
    threading.Event().wait()
