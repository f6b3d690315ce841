"""The app as a real process, and a visitor that talks to it without the weight of a browser."""

import os
import shutil
import subprocess
import sys
import time

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from bench.core.paths import ROOT
from bench.measure.address import parse_address
from benchmarks.harness import eventually, free_port

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup",  # drawn though nobody sees them
]


def find_chromium():
    return shutil.which("chromium") or shutil.which("chromium-browser")


class App:
    def __init__(self, log):
        self.port, self.log, self.process = free_port(), log, None
        self.url = f"http://127.0.0.1:{self.port}"

    def start(self, *options, plain_streamlit=False):
        command = ["bench", "serve", "--port", str(self.port), *options]
        if plain_streamlit:
            command = ["streamlit", "run", "app.py", "--server.port", str(self.port)]
        return self.launch([sys.executable, "-m", *command]).wait()

    def launch(self, command, cwd=ROOT):
        with self.log.open("ab") as log:
            environment = os.environ | {"STREAMLIT_SERVER_HEADLESS": "true"}
            self.process = subprocess.Popen(
                command, cwd=cwd, stdout=log, stderr=log, env=environment
            )
        return self

    def wait(self):
        eventually(self._healthy)
        return self

    def _healthy(self):
        assert self.process.poll() is None, self.log.read_text()
        try:
            return parse_address(self.url).get("/_stcore/health")[0] == 200
        except OSError:
            return False

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()


class Visitor:
    """One session, over the WebSocket that a browser would use."""

    def __init__(self, url, page="", query="", cookie=None):
        self.page, self.query, self.elements, self.theme = page, query, [], None
        address = url.replace("http", "ws", 1) + "/_stcore/stream"
        headers = {"Cookie": cookie} if cookie else None
        self.socket = connect(
            address,
            origin=url,
            additional_headers=headers,
            max_size=None,
            proxy=None,
            compression=None,
        )

    def __enter__(self):
        self.socket.__enter__()
        self.rerun()
        return self

    def __exit__(self, *_):
        self.socket.close()

    def rerun(self, widget_id=None, **value):
        """The seconds from asking until the script has finished."""
        message = BackMsg()
        message.rerun_script.page_name, message.rerun_script.query_string = self.page, self.query
        if widget_id:
            message.rerun_script.widget_states.widgets.add(id=widget_id, **value)
        started, self.elements = time.perf_counter(), []
        self.socket.send(message.SerializeToString())
        while True:
            reply = ForwardMsg.FromString(self.socket.recv(timeout=600))
            kind = reply.WhichOneof("type")
            if kind == "delta" and reply.delta.HasField("new_element"):
                self.elements.append(reply.delta.new_element)
            elif kind == "page_info_changed":
                self.query = reply.page_info_changed.query_string
            elif kind == "new_session":
                self.theme = reply.new_session.custom_theme
            elif kind == "script_finished":
                return time.perf_counter() - started

    def all_of(self, kind):
        return [getattr(element, kind) for element in self.elements if element.HasField(kind)]

    def slide(self, label, place):
        """Moves a slider to one of its stops."""
        slider = next(slider for slider in self.all_of("slider") if slider.label.startswith(label))
        return self.rerun(slider.id, string_array_value={"data": [slider.options[place]]})

    def type(self, label, text):
        box = next(box for box in self.all_of("text_input") if box.label == label)
        return self.rerun(box.id, string_value=str(text))

    @property
    def text(self):
        return " ".join(html.body for html in self.all_of("html") if "<style>" not in html.body)

    @property
    def has_error(self):
        return "su-error" in self.text or bool(self.all_of("exception"))
