"""Chat models that follow a script."""

import json
import re
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer


class Script:
    """Gives its answers in turn. One that is a function is called with the question; an exception is raised."""

    def __init__(self, *answers):
        self.answers = list(answers)
        self.asked = []
        self.questions = []

    def __call__(self, messages):
        self.asked.append(messages)
        self.questions.append(messages[-1]["content"])
        answer = self.answers.pop(0)
        if isinstance(answer, BaseException):
            raise answer
        answer = answer(self.questions[-1]) if callable(answer) else answer
        return answer if isinstance(answer, str) else json.dumps(answer)


def facts(*found):
    """Each is a text, then the numbers of its messages."""
    return {"facts": [{"text": text, "messages": numbers} for text, *numbers in found]}


def verdict(action, known=""):
    return {"action": f"{action} {known}".strip()}


def parrot(messages):
    """Takes every message for a new fact."""
    question = messages[-1]["content"]
    if question.startswith("Known facts:"):
        return verdict("add")
    return facts(*((text, int(number)) for number, text in re.findall(r"^(\d+)\. \S+ \w+: (.*)", question, re.M)))


def say(store, *texts, session="s", role="user", **fields):
    messages = [{"role": role, "content": text, **fields} for text in texts]
    return store.add_messages(messages, session_id=session, mode="append")


def known(store):
    return [memory.text for memory in store.query(kinds=["semantic"])]


@contextmanager
def chat_service():
    """A stand-in for an OpenAI-compatible server. Its `answer` makes a status and a reply from a request."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append((self.path, self.headers["Authorization"], body))
            status, reply = server.answer(body)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            for name, value in server.reply_headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}/v1"
        server.reply_headers = {}
        server.answer = lambda body: completion(parrot(body["messages"]))
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def completion(answer):
    return 200, {"choices": [{"message": {"role": "assistant", "content": json.dumps(answer)}}]}
