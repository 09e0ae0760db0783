"""Opens a stream at each point where a client can stop, says so, and waits for its input to close.

python stalled_client.py unix:PATH
"""

import sys
import types

from calls import MIB, Region, Stream, floats, header, in_chunks, stub_for

from quantwire.v1 import quantizer_pb2 as pb

POINTS = 6


def open_at_each_point(stub):
    x = floats(1000)
    start, first, second = in_chunks(x, 2001)
    streams = [
        Stream(stub, *requests)
        for requests in ([], [start], [start, first], [start, first, second])
    ]
    for stream in streams[1:]:
        stream.read()

    # Replies are four times the requests, so they fill every buffer on the way back.
    grow = header(1 << 40, source={"dtype": "int8", "scale": [1]}, target={"dtype": "float32"})
    unread = [pb.ConvertRequest(header=grow), *[pb.ConvertRequest(data=bytes(MIB))] * 1000]
    streams.append(Stream(stub, *unread))
    streams.append(Stream(stub, pb.ConvertRequest(header=grow, data=bytes(16 * MIB))))
    return streams


if __name__ == "__main__":
    region = Region(types.SimpleNamespace(unix_address=sys.argv[1]), MIB)
    streams = open_at_each_point(stub_for(sys.argv[1]))
    print("stalled", flush=True)
    sys.stdin.read()
