"""A MAVLink 2 connection with optional message signing."""

from __future__ import annotations

import threading
import time
from typing import Any, Callable

from edge_tracker.errors import InputError
from edge_tracker.links.transports import open_transport
from edge_tracker.utils.extras import require_extra

with require_extra("mavlink", "MAVLink"):
    from pymavlink.dialects.v20 import common as dialect

SIGNING_KEY_BYTES = 32
_SIGNING_EPOCH = 1420070400  # 2015-01-01 UTC as a Unix time.


def _get_signing_timestamp() -> int:
    """Return the current time in units of 10 µs since the signing epoch."""
    return int((time.time() - _SIGNING_EPOCH) * 1e5)


class _SigningProtocol(dialect.MAVLink):
    def check_signature(self, msgbuf: bytearray, srcSystem: int, srcComponent: int) -> bool:
        """Discard an invalid packet's timestamp, which would make valid packets look stale."""
        saved_timestamps = dict(self.signing.stream_timestamps)
        is_valid = super().check_signature(msgbuf, srcSystem, srcComponent)
        if not is_valid:
            self.signing.stream_timestamps = saved_timestamps
        return is_valid


class Connection:
    """pymavlink's connections are only transports here, since their parser mutates global state."""

    def __init__(
        self,
        url: str,
        system: int,
        component: int,
        signing_key: bytes | None,
        observe_message: Callable[[str, Any], None],
    ) -> None:
        """`observe_message` gets "sent" or "received", and each message."""
        self._observe_message = observe_message
        if not all(isinstance(value, int) and 1 <= value <= 255 for value in (system, component)):
            raise InputError(
                f"system and component must be integers in [1, 255], got {system} and {component}."
            )
        if signing_key is not None and (
            not isinstance(signing_key, bytes) or len(signing_key) != SIGNING_KEY_BYTES
        ):
            raise InputError(
                f"signing_key must be a bytes object of exactly {SIGNING_KEY_BYTES} bytes."
            )
        self.system, self.component = system, component
        self._signing = dialect.MAVLinkSigning()
        if signing_key is not None:
            self._signing.secret_key, self._signing.sign_outgoing = signing_key, True
            self._signing.timestamp = max(_get_signing_timestamp(), 0)
        self._send_lock = threading.Lock()
        self._senders: dict[int, _SigningProtocol] = {}
        self._transport = open_transport(url, self._create_parser)

    def send_message(self, message: Any, system: int | None = None) -> None:
        """`system` replaces the connection's own ID as the sender."""
        system = system or self.system
        with self._send_lock:
            if system not in self._senders:
                self._senders[system] = self._create_protocol(self._transport, system)
            self._signing.timestamp = max(self._signing.timestamp, _get_signing_timestamp())
            self._senders[system].send(message)
        self._observe_message("sent", message)

    def send_command(self, component: int, command_id: int, *parameters: float) -> None:
        """Send a COMMAND_LONG to a component of this system. Omitted parameters are 0."""
        padding = [0] * (7 - len(parameters))
        self.send_message(
            dialect.MAVLink_command_long_message(
                self.system, component, command_id, 0, *parameters, *padding
            )
        )

    def receive_messages(self, timeout_seconds: float) -> list[Any]:
        """With a signing key, messages without a valid signature are discarded."""
        messages = self._transport.receive_messages(timeout_seconds)
        for message in messages:
            self._observe_message("received", message)
        return messages

    def close(self) -> None:
        self._transport.close()

    def _create_protocol(self, output: object, system: int) -> _SigningProtocol:
        protocol = _SigningProtocol(output, system, self.component)
        protocol.robust_parsing, protocol.signing = True, self._signing
        return protocol

    def _create_parser(self) -> Callable[[bytes], list[Any]]:
        protocol = self._create_protocol(None, self.system)
        return lambda data: [
            message
            for message in protocol.parse_buffer(data) or []
            if message.get_type() != "BAD_DATA"
        ]
