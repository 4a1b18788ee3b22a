"""Stands between a client and the test's server, to lose a connection at a chosen moment."""

import contextlib
import select
import socket
import threading


class Proxy:
    def __init__(self, server_port):
        self._server_port = server_port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.round_trips = 0
        self._cuts = []

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def cut(self, marker, *, delivered, then=lambda: None):
        """Drops the next connection that sends `marker`, before the server sees it or once the server has answered."""
        self._cuts.append((marker, delivered, then))

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=(self._listener.accept()[0],), daemon=True).start()

    def _relay(self, client):
        with client, contextlib.suppress(OSError), socket.create_connection(("127.0.0.1", self._server_port)) as server:
            while True:
                sender = select.select([client, server], [], [])[0][0]
                if not (data := sender.recv(1 << 20)):
                    return
                if sender is client and self._cuts and self._cuts[0][0] in data:
                    break
                self.round_trips += sender is client
                (server if sender is client else client).sendall(data)
            _, delivered, then = self._cuts.pop(0)
            if delivered:
                server.sendall(data)
                answer = b""
                while not answer.endswith(b"Z\0\0\0\5I"):  # ready, and in no transaction
                    answer += server.recv(1 << 20)
            server.close()
            then()
