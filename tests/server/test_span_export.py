import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from memory_interop import MemoryStore
from tests.server.process import ServerProcess


def test_spans_reach_the_collector_that_the_environment_names(location):
    received = []

    class Collector(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(ExportTraceServiceRequest.FromString(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Collector) as collector:
        threading.Thread(target=collector.serve_forever, daemon=True).start()
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{collector.server_port}", "OTEL_SDK_DISABLED": "false"}
        with ServerProcess(location, env=env) as server, MemoryStore(server.url, token=server.stdout) as store:
            store.get("a", "xylophone")
            server.process.terminate()
            assert server.process.wait(120) == 0
        collector.shutdown()
    assert 'name: "POST /v1/get"' in str(received)
    assert "xylophone" not in str(received)
