"""A client of cultwire/1 that follows docs/quic.md. It sends on each channel, and prints the echoes as JSON."""

import asyncio
import json
import struct
import sys

from aioquic.asyncio import QuicConnectionProtocol
from aioquic.buffer import Buffer, BufferReadError, encode_uint_var
from aioquic.quic.configuration import QuicConfiguration
from aioquic.quic.connection import QuicConnection
from aioquic.quic.events import ConnectionTerminated, DatagramFrameReceived, StreamDataReceived

CHANNELS = ["schema", "media", "latest", "realtime"]
CONTROL = 16
MARK, ACK, PING, PONG, END, REPORT, DATAGRAM = range(16, 23)


def framed(payload):
    return encode_uint_var(len(payload)) + payload


def split(data):
    """Gives the whole frames in `data`, and what is left."""
    frames, buffer = [], Buffer(data=data)
    while True:
        start = buffer.tell()
        try:
            frames.append(buffer.pull_bytes(buffer.pull_uint_var()))
        except BufferReadError:
            return frames, data[start:]


class Client(QuicConnectionProtocol):
    def __init__(self, *args, **kwargs):
        super().__init__(*args, **kwargs)
        self.heard = asyncio.Queue()
        self.own, self.kinds, self.rest = {}, {}, {}
        self.datagrams = 0
        self.read = {0: 0, 1: 0, CONTROL: 0}

    def write(self, kind, frame, end=False):
        start = b""
        if kind not in self.own:
            self.own[kind], start = self._quic.get_next_available_stream_id(is_unidirectional=True), bytes([kind])
        self._quic.send_stream_data(self.own[kind], start + framed(frame), end)
        self.transmit()

    def send(self, kind, frame):
        if kind < 2:
            return self.write(kind, frame)
        self.datagrams += 1
        datagram = struct.pack(">BI", kind, self.datagrams) + framed(frame)
        if len(datagram) > 1000:
            return self.write(CONTROL, bytes([DATAGRAM]) + datagram)
        self._quic.send_datagram_frame(datagram)
        self.transmit()

    def read_datagram(self, datagram):
        for frame in split(datagram[5:])[0]:
            self.heard.put_nowait((CHANNELS[datagram[0]], frame))

    def read_control(self, kind, body):
        if kind == MARK:
            self.write(CONTROL, struct.pack(">BIB", ACK, 1, 0))
        elif kind == PING:
            self.write(CONTROL, bytes([PONG]) + body)
        elif kind == PONG:
            self.heard.put_nowait(("pong", body))
        elif kind == DATAGRAM:
            self.read_datagram(body)

    def quic_event_received(self, event):
        if isinstance(event, DatagramFrameReceived):
            self.read_datagram(event.data)
        elif isinstance(event, ConnectionTerminated):
            self.heard.put_nowait(("closed", event.error_code))
        elif isinstance(event, StreamDataReceived) and event.data:
            stream, data = event.stream_id, event.data
            if stream not in self.kinds:
                self.kinds[stream], self.rest[stream], data = data[0], b"", data[1:]
            kind = self.kinds[stream]
            frames, self.rest[stream] = split(self.rest[stream] + data)
            self.read[kind] += len(data)
            if kind != CONTROL or len(data) >= 512:
                self.write(CONTROL, struct.pack(">BIII", REPORT, *self.read.values()))
            for frame in frames:
                if kind == CONTROL:
                    self.read_control(frame[0], frame[1:])
                else:
                    self.heard.put_nowait((CHANNELS[kind], frame))


async def main(port, cert):
    settings = QuicConfiguration(alpn_protocols=["cultwire/1"], max_datagram_frame_size=1200, server_name="localhost")
    settings.load_verify_locations(cadata=cert.encode())
    results = []
    # aioquic's own `connect` would bind every interface.
    _, client = await asyncio.get_running_loop().create_datagram_endpoint(
        lambda: Client(QuicConnection(configuration=settings)), local_addr=("127.0.0.1", 0)
    )
    client.connect(("127.0.0.1", port))
    await client.wait_connected()
    for kind in range(4):
        for frame in (b"hello", bytes(range(256)) * 200):
            client.send(kind, frame)
            channel, echo = await client.heard.get()
            results.append(f"{channel} {len(echo)} {echo == frame}")
    client.write(CONTROL, bytes([PING]) + b"there?")
    results.append((await client.heard.get())[1].decode())
    client.write(CONTROL, struct.pack(">BH", END, 1000) + b"done", end=True)
    results.append("%s %s" % await client.heard.get())
    print(json.dumps(results))


asyncio.run(main(int(sys.argv[1]), sys.argv[2]))
