import contextlib
import json
import os
import socket
import struct
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from guest.shared import codec
from guest.supervisor.core import frames
from guest.supervisor.core.channel import Channel
from guest.supervisor.core.errors import Refusal
from guest.supervisor.core.loop import Loop
from guest.supervisor.core.stream import Stream
from support import finish

MB = 1 << 20
ids = st.integers(0, 2**32 - 1)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=8,
)
# Around the size of the first read, where a header or a payload is cut.
payloads = st.builds(
    lambda start, size: start + bytes(size), st.binary(), st.sampled_from([0, 9000]) | st.integers(2020, 2050)
)


@contextlib.contextmanager
def arriving(data, piece):
    """A descriptor on which the data comes in pieces. It stays open, as its end would end the process."""
    ours, theirs = socket.socketpair()

    def send():
        for start in range(0, len(data), piece):
            theirs.sendall(data[start : start + piece])

    sender = threading.Thread(target=send, daemon=True)
    with ours, theirs:
        ours.setblocking(True)
        sender.start()
        yield ours.fileno()
        sender.join()


def parsed(data):
    found = []
    while data:
        length, kind, id_ = struct.unpack_from(">IBI", data)
        found.append((kind, id_, data[9 : 9 + length]))
        data = data[9 + length :]
    return found


def stream(id_):
    loop, sent = Loop(), []
    return loop, Stream(loop, id_, lambda data: sent.extend(parsed(bytes(data))), lambda: True), sent


def test_the_bytes_are_those_that_the_host_reads():
    reply = frames.frame(frames.REPLY, 7, frames.message({"ok": "é"}, b"!"))
    assert reply == b'\0\0\0\x14\x02\0\0\0\x07\0\0\0\x0f{"ok":"\\u00e9"}!'


@given(st.lists(st.tuples(st.integers(1, 8), ids, payloads), min_size=1, max_size=5), st.integers(5, 5000))
def test_frames_come_out_whole_however_they_are_cut(sent, piece):
    received = []
    with arriving(b"".join(frames.frame(*each) for each in sent), piece) as fd:
        while len(received) < len(sent):
            received += [(kind, id_, bytes(payload)) for kind, id_, payload in frames.read(fd)]
    assert received == sent


@given(st.dictionaries(st.text(), values, max_size=3), st.binary())
def test_a_message_keeps_its_value_and_its_body(value, body):
    assert frames.parse_message(memoryview(frames.message(value, body))) == (value, body)


@given(values)
def test_the_codec_agrees_with_json(value):
    assert codec.encode(value) == json.dumps(value, separators=(",", ":")).encode()
    assert codec.decode(json.dumps(value, ensure_ascii=False, indent=1).encode()) == value


@pytest.mark.parametrize("data", [b"", b"{", b"1 2", b'{"a":}', b"[1,]", b'"\xff"', b'"a\nb"'])
def test_the_codec_refuses_all_but_one_whole_value(data):
    with pytest.raises(ValueError):
        codec.decode(data)


def test_the_channel_hands_each_frame_to_its_request_or_stream():
    loop, streams = Loop(), []
    asked = loop.future()

    def on_request(request):
        streams.append(channel.stream(request.args["stream"]))
        asked.set((request.id, request.body))

    async def receive():
        return await asked, bytes(await streams[0].read()), bytes(await streams[0].read())

    data = frames.frame(frames.REQUEST, 5, frames.message({"stream": 1}, b"body"))
    data += (
        frames.frame(frames.DATA, 3, b"nobody's") + frames.frame(frames.DATA, 1, b"ours") + frames.frame(frames.END, 1)
    )
    with arriving(data, len(data)) as fd:
        channel = Channel(loop, fd, fd, on_request)
        assert finish(loop, receive()) == ((5, b"body"), b"ours", b"")


@pytest.mark.parametrize(("id_", "window"), [(1, 4 * MB), (2, 2 * MB)])
def test_a_writer_waits_at_the_end_of_its_window(id_, window):
    loop, writer, sent = stream(id_)
    data = os.urandom(window + 10)
    writing = loop.spawn(writer.write(data))
    assert not writing.done
    assert b"".join(payload for _, _, payload in sent) == data[:window]
    writer.receive(frames.CREDIT, memoryview(struct.pack(">I", 10)))
    loop.run(until=writing)
    assert b"".join(payload for _, _, payload in sent) == data
    assert max(len(payload) for _, _, payload in sent) == frames.CHUNK


@given(st.lists(st.integers(1, frames.CHUNK), max_size=20))
def test_a_reader_gives_credit_for_what_it_has_read_and_owes_under_a_quarter_window(sizes):
    loop, reader, sent = stream(2)
    for size in sizes:
        reader.receive(frames.DATA, memoryview(bytes(size)))
    assert sent == []
    assert [len(finish(loop, reader.read())) for _ in sizes] == sizes
    assert 0 <= sum(sizes) - sum(int.from_bytes(payload, "big") for _, _, payload in sent) < MB // 2


def test_an_abort_wakes_a_waiting_reader():
    loop, reader, _ = stream(1)
    loop.later(0, lambda: reader.receive(frames.ABORT, memoryview(b"")))
    with pytest.raises(Refusal, match="broke off"):
        finish(loop, reader.read())


def test_closing_aborts_only_a_stream_that_has_not_ended():
    (_, ended, after_end), (_, broken, after_none) = stream(1), stream(3)
    ended.end()
    ended.close()
    broken.close()
    assert (after_end, after_none) == ([(frames.END, 1, b"")], [(frames.ABORT, 3, b"")])
