"""A stand-in for one KurrentDB node, written from its documentation. The real client talks to it over gRPC.

It has atomic appends with expected revisions and idempotent repeats, a size limit, reads of a stream and of `$all`,
`$tb` and scavenging. It has no TLS, users, gossip or subscriptions, and keeps nothing on disk.
"""

import json
import threading
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import grpc
from google.protobuf import json_format
from kurrentdbclient.protos.v1 import shared_pb2, streams_pb2, streams_pb2_grpc

MAX_APPEND_BYTES = 1024 * 1024
Recorded = streams_pb2.ReadResp.ReadEvent.RecordedEvent


class Lost(Exception):
    """Raised by a hook, to fail the call as a broken connection would."""


class StandIn(streams_pb2_grpc.StreamsServicer):
    def __init__(self):
        self.port = 0
        self.all = []
        self.max_append_bytes = MAX_APPEND_BYTES
        # Called with the stream's name and the proposed events.
        self.before_append = self.after_append = lambda stream, events: None
        self._streams = defaultdict(dict)  # by name, then by revision
        self._last = defaultdict(lambda: -1)
        self._position = 0
        self._lock = threading.Lock()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def url(self):
        return f"kurrentdb://127.0.0.1:{self.port}?tls=false"

    def start(self):
        self._server = grpc.server(ThreadPoolExecutor(32), options=[("grpc.max_receive_message_length", -1)])
        streams_pb2_grpc.add_StreamsServicer_to_server(self, self._server)
        self.port = self._server.add_insecure_port(f"127.0.0.1:{self.port}")
        self._server.start()

    def stop(self):
        self._server.stop(None).wait()

    def scavenge(self):
        """Removes deleted events for good, but for the last of each stream."""
        with self._lock:
            for name, events in list(self._streams.items()):
                for revision in range(min(self._cut(name), self._last[name])):
                    events.pop(revision, None)
            self.all = [event for event in self.all if event.stream_revision in self._streams[_name(event)]]

    def roll_back(self, events):
        """Forgets the last events, as restoring a backup would."""
        for _ in range(events):
            event = self.all.pop()
            del self._streams[_name(event)][event.stream_revision]
            self._last[_name(event)] -= 1

    def dump(self):
        """Every event, as a line of JSON."""
        return "\n".join(json_format.MessageToJson(event, indent=None) for event in self.all)

    def load(self, dump):
        for line in dump.splitlines():
            event = json_format.Parse(line, Recorded())
            self._store(_name(event), event)

    def holds(self, text):
        return any(text.encode() in event.data + event.custom_metadata for event in self.all)

    def Read(self, request, context):
        options = request.options
        with self._lock:
            if options.HasField("all"):
                assert not options.all.HasField("position")
                prefixes = tuple(options.filter.stream_identifier.prefix) or ""
                events = [event for event in self.all if _name(event).startswith(prefixes)]
                events = events[:: -1 if options.read_direction == options.Backwards else 1][: options.count]
            else:
                events = self._read_stream(options)
        if events is None:
            yield streams_pb2.ReadResp(stream_not_found={"stream_identifier": options.stream.stream_identifier})
        for event in events or ():
            yield streams_pb2.ReadResp(event={"event": event, "commit_position": event.commit_position})

    def Append(self, requests, context):
        options = next(requests).options
        expected = options.revision if options.HasField("revision") else _state(options)
        current = self._append(_name(options), expected, [request.proposed_message for request in requests], context)
        if current is None:
            return streams_pb2.AppendResp(success={"position": {"commit_position": self._position}})
        wrong = {"current_revision": current} if current >= 0 else {"current_no_stream": {}}
        return streams_pb2.AppendResp(wrong_expected_version=wrong)

    def BatchAppend(self, requests, context):
        for request in requests:
            options, events = request.options, request.proposed_messages
            expected = options.stream_position if options.HasField("stream_position") else _state(options)
            response = streams_pb2.BatchAppendResp(correlation_id=request.correlation_id)
            if sum(len(event.data) + len(event.custom_metadata) for event in events) > self.max_append_bytes:
                response.error.details.Pack(shared_pb2.MaximumAppendSizeExceeded(maxAppendSize=self.max_append_bytes))
            elif (current := self._append(_name(options), expected, events, context)) is None:
                response.success.position.commit_position = self._position
            else:
                wrong = {"current_stream_revision": current} if current >= 0 else {"current_no_stream": {}}
                response.error.details.Pack(shared_pb2.WrongExpectedVersion(**wrong))
            yield response

    def _read_stream(self, options):
        name = _name(options.stream)
        if self._last[name] < 0:
            return None
        start = options.stream.revision if options.stream.HasField("revision") else None
        if options.read_direction == options.Backwards:
            revisions = range(self._last[name] if start is None else start, self._cut(name) - 1, -1)
        else:
            revisions = range(max(start or 0, self._cut(name)), self._last[name] + 1)
        return [self._streams[name][revision] for revision in revisions[: options.count]]

    def _cut(self, name):
        metadata = self._streams[f"$${name}"].get(self._last[f"$${name}"])
        return json.loads(metadata.data).get("$tb", 0) if metadata else 0

    def _append(self, name, expected, events, context):
        """None on success, and else the stream's revision."""
        try:
            self.before_append(name, events)
            with self._lock:
                if expected not in (None, self._last[name]):
                    there = [self._streams[name].get(expected + 1 + place) for place in range(len(events))]
                    is_repeat = [event and event.id for event in there] == [event.id for event in events]
                    return None if is_repeat else self._last[name]
                for event in events:
                    self._store(name, event)
            self.after_append(name, events)
        except Lost:
            context.abort(grpc.StatusCode.UNAVAILABLE, "connection lost")
        return None

    def _store(self, name, proposed):
        self._last[name] += 1
        self._position += 1
        event = Recorded(
            id=proposed.id,
            stream_identifier={"stream_name": name.encode()},
            stream_revision=self._last[name],
            prepare_position=self._position,
            commit_position=self._position,
            metadata={**proposed.metadata, "created": str(time.time_ns() // 100)},
            custom_metadata=proposed.custom_metadata,
            data=proposed.data,
        )
        self._streams[name][event.stream_revision] = event
        self.all.append(event)


def _name(message):
    return message.stream_identifier.stream_name.decode()


def _state(options):
    assert not options.HasField("stream_exists")
    return -1 if options.HasField("no_stream") else None
