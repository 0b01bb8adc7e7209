"""Byte transports for MAVLink. None blocks for long, and each recovers from a lost peer."""

from __future__ import annotations

import logging
import re
import select
import socket
import time
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, Callable, List

from edge_tracker.errors import LinkError
from edge_tracker.utils import system_info
from edge_tracker.utils.extras import require_extra

with require_extra("mavlink", "MAVLink"):
    from pymavlink import mavutil

RECONNECT_INTERVAL_SECONDS = 1.0
CONNECT_TIMEOUT_SECONDS = 0.5
MAX_TCP_CLIENTS = 8
_RECEIVE_BUFFER_BYTES = 4096
# Each byte stream has its own parser, which returns the messages that new bytes complete.
ParserFactory = Callable[[], Callable[[bytes], List[Any]]]
_logger = logging.getLogger(__name__)


class Transport(ABC):
    @abstractmethod
    def write(self, data: bytes) -> None:
        """Data for a peer that is absent or not reading is discarded."""

    @abstractmethod
    def receive_messages(self, timeout_seconds: float) -> list[Any]: ...

    @abstractmethod
    def close(self) -> None: ...


class DeviceTransport(Transport):
    """A UDP socket or a serial port. A serial port that disappears is opened again."""

    def __init__(self, url: str, create_parser: ParserFactory) -> None:
        self._url, self._parse = url, create_parser()
        self._device = self._open_device()
        self._next_open_time = 0.0

    def write(self, data: bytes) -> None:
        if device := self._device:
            with suppress(OSError):
                device.write(data)

    def receive_messages(self, timeout_seconds: float) -> list[Any]:
        try:
            if self._device is None and time.monotonic() >= self._next_open_time:
                self._device = self._open_device()
                _logger.info("Reopened %s.", self._url)
            if self._device is None:
                time.sleep(timeout_seconds)
                return []
            self._device.select(timeout_seconds)
            return self._parse(self._device.recv(_RECEIVE_BUFFER_BYTES) or b"")
        except OSError as error:
            if self._device:
                _logger.warning("Lost %s: %s. Retrying.", self._url, error)
            self.close()
            self._next_open_time = time.monotonic() + RECONNECT_INTERVAL_SECONDS
            return []

    def close(self) -> None:
        device, self._device = self._device, None
        if device:
            with suppress(OSError):
                device.close()

    def _open_device(self) -> Any:
        name, _, baud_rate = self._url.partition(",")
        # For a path that is not a character device, pymavlink would open a log file.
        if name.startswith("/") and not Path(name).is_char_device():
            raise FileNotFoundError(f"{name} does not exist")
        return mavutil.mavlink_connection(name, int(baud_rate or 57600), retries=0)


class _TcpTransport(Transport):
    def __init__(self, url: str, create_parser: ParserFactory) -> None:
        _, host, port = url.split(":")
        self._url, self._address, self._create_parser = url, (host, int(port)), create_parser
        self._parsers: dict[socket.socket, Callable[[bytes], list[Any]]] = {}

    def write(self, data: bytes) -> None:
        for peer in list(self._parsers):
            with suppress(OSError):  # A closed connection is removed when it is read.
                peer.send(data)

    def close(self) -> None:
        for peer in list(self._parsers):
            self._remove_peer(peer)

    def _add_peer(self, peer: socket.socket) -> None:
        peer.setblocking(False)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._parsers[peer] = self._create_parser()
        _logger.info("Connected on %s.", self._url)

    def _remove_peer(self, peer: socket.socket) -> None:
        del self._parsers[peer]
        peer.close()

    def _read_peers(self, peers: list[socket.socket]) -> list[Any]:
        messages = []
        for peer in peers:
            data = b""
            with suppress(OSError):
                data = peer.recv(_RECEIVE_BUFFER_BYTES)
            if data:
                # Reinsertion keeps the peers in the order of their last activity.
                self._parsers[peer] = parse = self._parsers.pop(peer)
                messages += parse(data)
            else:
                _logger.warning("A peer on %s disconnected.", self._url)
                self._remove_peer(peer)
        return messages


class TcpClientTransport(_TcpTransport):
    def __init__(self, url: str, create_parser: ParserFactory) -> None:
        super().__init__(url, create_parser)
        self._next_connect_time = 0.0
        self._has_reported_failure = False
        self._connect_if_due()

    def receive_messages(self, timeout_seconds: float) -> list[Any]:
        self._connect_if_due()
        return self._read_peers(select.select(list(self._parsers), [], [], timeout_seconds)[0])

    def _connect_if_due(self) -> None:
        if self._parsers or time.monotonic() < self._next_connect_time:
            return
        try:
            self._add_peer(socket.create_connection(self._address, CONNECT_TIMEOUT_SECONDS))
        except OSError as error:
            if not self._has_reported_failure:
                _logger.warning("Cannot connect to %s: %s. Retrying.", self._url, error)
        self._has_reported_failure = not self._parsers
        self._next_connect_time = time.monotonic() + RECONNECT_INTERVAL_SECONDS


class TcpServerTransport(_TcpTransport):
    """Beyond MAX_TCP_CLIENTS, a new client replaces the one that has been idle the longest."""

    def __init__(self, url: str, create_parser: ParserFactory) -> None:
        super().__init__(url, create_parser)
        self._listener = socket.create_server(self._address)
        self._listener.setblocking(False)

    def receive_messages(self, timeout_seconds: float) -> list[Any]:
        readable = select.select([self._listener, *self._parsers], [], [], timeout_seconds)[0]
        messages = self._read_peers([peer for peer in readable if peer is not self._listener])
        if self._listener in readable:
            with suppress(OSError):
                self._add_peer(self._listener.accept()[0])
            if len(self._parsers) > MAX_TCP_CLIENTS:
                self._remove_peer(next(iter(self._parsers)))
        return messages

    def close(self) -> None:
        super().close()
        self._listener.close()


def open_transport(url: str, create_parser: ParserFactory) -> Transport:
    """Raises LinkError if `url` is invalid, or names a port that cannot be opened."""
    # Validate the URL, since pymavlink also accepts a log file, an executable or a bare host:port.
    device, _, baud_rate = url.partition(",")
    is_serial = re.fullmatch(r"COM\d+", device) or (
        device.startswith("/") and Path(device).is_char_device()
    )
    if not (
        re.fullmatch(r"(udpin|udpout|udp|tcp|tcpin):[\w.-]+:\d+", url)
        or (is_serial and re.fullmatch(r"\d*", baud_rate))
    ):
        raise LinkError(
            f"{url} is not a MAVLink address or an existing serial port. Use udpin:HOST:PORT, "
            "udpout:HOST:PORT, tcp:HOST:PORT, tcpin:HOST:PORT, or /dev/ttyTHS0,BAUD."
        )
    if not is_serial and not 0 < int(url.rpartition(":")[2]) < 1 << 16:
        raise LinkError(f"{url} has an invalid port number. Use one from 1 to 65535.")
    if is_serial and Path(device).resolve().name in system_info.find_serial_consoles():
        raise LinkError(
            f"A login console is using {device}, and would consume MAVLink bytes. "
            "Run `sudo systemctl disable --now nvgetty`, and reboot."
        )
    transport_classes: dict[str, Any] = {"tcp": TcpClientTransport, "tcpin": TcpServerTransport}
    try:
        return transport_classes.get(url.partition(":")[0], DeviceTransport)(url, create_parser)
    except (OSError, ValueError) as error:
        raise LinkError(
            f"Cannot open {url}: {error}. Check the address and the remote endpoint."
        ) from error
