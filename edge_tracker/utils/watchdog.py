"""Notifies systemd's watchdog."""

from __future__ import annotations

import os
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Callable

NOTIFY_INTERVAL_SECONDS = 1.0


@contextmanager
def run_watchdog(is_healthy: Callable[[], bool]) -> Iterator[None]:
    """Report readiness, and then liveness while `is_healthy`. It does nothing outside systemd."""
    address, stop_event = os.environ.get("NOTIFY_SOCKET", ""), threading.Event()

    def send_notifications() -> None:
        # An @ prefix denotes an abstract socket.
        destination = "\0" + address[1:] if address.startswith("@") else address
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
            while not stop_event.is_set():
                if is_healthy():
                    with suppress(OSError):
                        sender.sendto(b"READY=1\nWATCHDOG=1", destination)
                stop_event.wait(NOTIFY_INTERVAL_SECONDS)

    if address:
        threading.Thread(
            target=send_notifications, name="edge-tracker-watchdog", daemon=True
        ).start()
    try:
        yield
    finally:
        stop_event.set()
