"""The proxy of docs/kagent.md on a real nginx, called as kagent's console calls it."""

import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import httpx

from tests.backends.servers import Server
from tests.served import served

PAGE = (Path(__file__).parents[3] / "docs/kagent.md").read_text()


class Controller(BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(f"{self.path} {self.headers['Authorization']}".encode())


def test_memory_comes_here_and_all_else_goes_to_the_controller(location, store, tmp_path):
    store.space("alice").remember("likes tea", agent_id="kagent__NS__my_agent")
    nginx = Server(tmp_path, "nginx", "-p {data} -c {data}/nginx.conf -e stderr")
    with served(location) as (url, token), ThreadingHTTPServer(("127.0.0.1", 0), Controller) as controller:
        threading.Thread(target=controller.serve_forever, daemon=True).start()
        block = re.search(r"```nginx\n(.*?)```", PAGE, re.DOTALL)[1].replace("TOKEN", token)
        block = block.replace("kagent-controller:8083", f"127.0.0.1:{controller.server_port}")
        block = block.replace("http://memory-interop:8765", url).replace("8083;", f"127.0.0.1:{nginx.port};", 1)
        folders = "".join(f"{name}_temp_path tmp;" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
        user = f"user {tmp_path.owner()} {tmp_path.group()};"  # its default group may not exist
        (tmp_path / "nginx.conf").write_text(
            f"{user} daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders} {block} }}"
        )
        headers, whose = {"Authorization": "Bearer pod"}, {"agent_name": "kagent__NS__my-agent", "user_id": "alice"}
        with nginx, httpx.Client(base_url=f"http://127.0.0.1:{nginx.port}/api", headers=headers, timeout=60) as console:
            assert console.get("/sessions").text == "/api/sessions Bearer pod"
            assert [memory["content"] for memory in console.get("/memories", params=whose).json()] == ["likes tea"]
            assert console.delete("/memories", params=whose).json() == {"status": "deleted", "pending": []}
        controller.shutdown()
    assert store.space("alice").count() == 0
