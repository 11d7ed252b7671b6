"""A link to a port on loopback, which can lose what goes one way, and be cut."""

import socket
import threading
from contextlib import suppress

OUT, BACK = 0, 1


class Cable:
    def __init__(self, port: int) -> None:
        self.far_port = port
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.lock = threading.Lock()
        self.pairs: list[tuple[socket.socket, socket.socket]] = []
        self.abandoned: list[socket.socket] = []
        self.budget: int | None = None
        self.losing_way = OUT
        self.is_losing = threading.Event()
        threading.Thread(target=self._accept, daemon=True).start()

    def lose_after(self, count: int, way: int) -> None:
        """Once so many more bytes have passed, in both ways together, what goes this way is lost until the cut."""
        with self.lock:
            self.budget, self.losing_way = count, way

    def cut(self, tell_far_side: bool = True) -> None:
        with self.lock:
            pairs, self.pairs, self.budget = self.pairs, [], None
            self.abandoned += [] if tell_far_side else [far for _, far in pairs]
            for end in [end for pair in pairs for end in pair if end not in self.abandoned]:
                with suppress(OSError):
                    end.shutdown(socket.SHUT_RDWR)
            self.is_losing.clear()

    def close(self) -> None:
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()
        self.cut()

    def _accept(self) -> None:
        with suppress(OSError):
            while near := self.listener.accept()[0]:
                try:
                    pair = (near, socket.create_connection(("127.0.0.1", self.far_port)))
                except OSError:
                    near.close()
                    continue
                with self.lock:
                    self.pairs.append(pair)
                for way in OUT, BACK:
                    pair[way].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._carry, args=(pair, way), daemon=True).start()

    def _carry(self, pair: tuple[socket.socket, socket.socket], way: int) -> None:
        source, target = pair[way], pair[1 - way]
        with suppress(OSError):
            while data := source.recv(16384):
                with self.lock:
                    if self.budget is not None:
                        self.budget -= len(data)
                        if self.budget < 0:
                            self.is_losing.set()
                    is_lost = pair not in self.pairs or (self.is_losing.is_set() and way == self.losing_way)
                if not is_lost:
                    target.sendall(data)
        if target not in self.abandoned:
            with suppress(OSError):
                target.shutdown(socket.SHUT_RDWR)
