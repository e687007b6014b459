"""A loopback relay that delays each direction, for kernels that have no netem.

Usage: slow_link.py DELAY_S FROM_PORT:TO_PORT...
"""
import contextlib
import queue
import socket
import sys
import threading
import time

Parcels = queue.SimpleQueue[tuple[float, bytes]]


def deliver(parcels: Parcels, sink: socket.socket) -> None:
    with contextlib.suppress(OSError):
        while True:
            due, data = parcels.get()
            time.sleep(max(0, due - time.monotonic()))
            if not data:
                sink.shutdown(socket.SHUT_WR)
                return
            sink.sendall(data)


def collect(source: socket.socket, sink: socket.socket, delay_s: float) -> None:
    parcels: Parcels = queue.SimpleQueue()
    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=deliver, args=(parcels, sink)).start()
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            parcels.put((time.monotonic() + delay_s, data))
    parcels.put((0, b""))


def relay(from_port: int, to_port: int, delay_s: float) -> None:
    listener = socket.create_server(("127.0.0.1", from_port))
    while True:
        near = listener.accept()[0]
        try:
            far = socket.create_connection(("127.0.0.1", to_port))
        except OSError:
            near.close()
            continue
        for ends in (near, far), (far, near):
            threading.Thread(target=collect, args=(*ends, delay_s)).start()


if __name__ == "__main__":
    for pair in sys.argv[2:]:
        ports = map(int, pair.split(":"))
        threading.Thread(target=relay, args=(*ports, float(sys.argv[1]))).start()
