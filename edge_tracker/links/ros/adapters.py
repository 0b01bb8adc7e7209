"""The calls that differ between rospy and rclpy."""

from __future__ import annotations

import array
import os
import threading
from collections.abc import Sequence
from importlib.util import find_spec
from typing import Any, Callable, Protocol

from edge_tracker.errors import LinkError

NODE_NAME = "edge_tracker"
# rospy drops old messages only if one read can hold several, such as 4K images.
RECEIVE_BUFFER_BYTES = 2**26
_MESSAGE_PACKAGES = ("std_msgs", "sensor_msgs", "geometry_msgs", "diagnostic_msgs")

Callback = Callable[[Any], None]


class RosAdapter(Protocol):
    def subscribe_topic(
        self, topic: str, message_class: Any, callback: Callback, *, is_reliable: bool = False
    ) -> str:
        """Return the topic's resolved name. `callback` runs on another thread."""

    def create_publisher(self, topic: str, message_class: Any, queue_size: int) -> Callback:
        """A `topic` that starts with ~/ is in the node's private namespace."""

    def pack_bytes(self, data: bytes) -> Any:
        """Return the value for a uint8[] field."""

    def log_warning(self, message: str) -> None: ...

    def is_running(self) -> bool: ...

    def close(self) -> None: ...


class Ros1Adapter:
    def __init__(self, arguments: Sequence[str]) -> None:
        import rosgraph
        import rospy

        master_uri = rosgraph.get_master_uri(argv=list(arguments))
        if not rosgraph.is_master_online(master_uri):
            raise LinkError(
                "The ROS master does not respond. Start roscore, or check ROS_MASTER_URI."
            )
        self._rospy, self._is_legal_name = rospy, rosgraph.names.is_legal_name
        rospy.init_node(NODE_NAME, [NODE_NAME, *arguments], disable_signals=True)

    def subscribe_topic(
        self, topic: str, message_class: Any, callback: Callback, *, is_reliable: bool = False
    ) -> str:
        if not self._is_legal_name(topic):
            raise LinkError(f"{topic!r} is not a valid ROS topic name.")
        return self._rospy.Subscriber(
            topic.replace("~/", "~"),
            message_class,
            callback,
            queue_size=1,
            buff_size=RECEIVE_BUFFER_BYTES,
            tcp_nodelay=True,
        ).resolved_name

    def create_publisher(self, topic: str, message_class: Any, queue_size: int) -> Callback:
        return self._rospy.Publisher(
            topic.replace("~/", "~"), message_class, queue_size=queue_size, tcp_nodelay=True
        ).publish

    def pack_bytes(self, data: bytes) -> bytes:
        return data

    def log_warning(self, message: str) -> None:
        self._rospy.logwarn("%s", message)

    def is_running(self) -> bool:
        return not self._rospy.is_shutdown()

    def close(self) -> None:
        self._rospy.signal_shutdown("exit")


class Ros2Adapter:
    """Untested: it has not run against a real rclpy."""

    def __init__(self, arguments: Sequence[str]) -> None:
        import rclpy
        import rclpy.qos

        self._rclpy = rclpy
        rclpy.init(args=[NODE_NAME, *arguments])
        self._node = rclpy.create_node(NODE_NAME)
        self._thread = threading.Thread(
            target=self._spin_node, name="edge-tracker-ros", daemon=True
        )
        self._thread.start()

    def subscribe_topic(
        self, topic: str, message_class: Any, callback: Callback, *, is_reliable: bool = False
    ) -> str:
        # A best-effort subscription is compatible with publishers of either reliability.
        policy = self._rclpy.qos.QoSReliabilityPolicy
        profile = self._rclpy.qos.QoSProfile(
            depth=1, reliability=policy.RELIABLE if is_reliable else policy.BEST_EFFORT
        )
        return self._node.create_subscription(message_class, topic, callback, profile).topic_name

    def create_publisher(self, topic: str, message_class: Any, queue_size: int) -> Callback:
        return self._node.create_publisher(message_class, topic, queue_size).publish

    def pack_bytes(self, data: bytes) -> array.array[int]:
        """rclpy checks any other sequence element by element."""
        return array.array("B", data)

    def log_warning(self, message: str) -> None:
        self._node.get_logger().warning(message)

    def is_running(self) -> bool:
        return self._rclpy.ok() and self._thread.is_alive()

    def close(self) -> None:
        if self._rclpy.ok():
            self._rclpy.shutdown()
        self._thread.join(1.0)

    def _spin_node(self) -> None:
        try:
            self._rclpy.spin(self._node)
        except Exception:  # the type that a shutdown raises differs between distributions
            if self._rclpy.ok():
                raise


def open_adapter(arguments: Sequence[str]) -> RosAdapter:
    """Connect to the ROS that $ROS_VERSION names, or else to the installed one."""
    version = os.environ.get("ROS_VERSION") or ("2" if find_spec("rclpy") else "1")
    packages = ("rclpy" if version == "2" else "rospy", *_MESSAGE_PACKAGES)
    if missing := [package for package in packages if not find_spec(package)]:
        raise LinkError(
            f"This Python cannot import {', '.join(missing)}. Source your ROS distribution's "
            "setup.bash, and make the venv from its Python with --system-site-packages."
        )
    try:
        return Ros2Adapter(arguments) if version == "2" else Ros1Adapter(arguments)
    except (ImportError, RuntimeError, ValueError) as error:
        raise LinkError(f"Cannot start a ROS {version} node: {error}") from error
