"""Publishes the node's results, as standard messages that both ROS versions have."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Point32, PointStamped, Polygon, PolygonStamped
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from edge_tracker.links.ros.adapters import NODE_NAME, RosAdapter
from edge_tracker.tracking.result import Result, State

QUEUE_SIZE = 10
_LEVEL_BY_STATE = {
    "idle": DiagnosticStatus.OK,
    "tracking": DiagnosticStatus.OK,
    "coasting": DiagnosticStatus.WARN,
    "lost": DiagnosticStatus.WARN,
    "error": DiagnosticStatus.ERROR,
    "stale": DiagnosticStatus.STALE,
}


class NodeOutputs:
    def __init__(self, adapter: RosAdapter, has_image: bool) -> None:
        self._adapter = adapter
        self._publish_state = adapter.create_publisher("~/state", DiagnosticArray, QUEUE_SIZE)
        self._publish_box = adapter.create_publisher("~/box", PolygonStamped, QUEUE_SIZE)
        self._publish_point = adapter.create_publisher("~/point", PointStamped, QUEUE_SIZE)
        if has_image:
            self._publish_image = adapter.create_publisher("~/image", Image, 1)

    def publish_result(
        self, header: Any | None, state: str, result: Result | None, problems: Sequence[str]
    ) -> None:
        """The box has no points unless the state is `tracking`."""
        header, corners = header or Header(), []
        if result and result.state is State.TRACKING:
            x, y, w, h = map(float, result.box)
            corners = [(x, y), (x + w, y), (x + w, y + h), (x, y + h)]
        polygon = Polygon(points=[Point32(x=x, y=y, z=0.0) for x, y in corners])
        self._publish_box(PolygonStamped(header=header, polygon=polygon))
        if result and result.position:
            point = Point(**dict(zip("xyz", map(float, result.position))))
            self._publish_point(PointStamped(header=header, point=point))
        values = [KeyValue(key="problem", value=problem) for problem in problems]
        if result:
            values.insert(0, KeyValue(key="confidence", value=f"{result.confidence:.4f}"))
        status = DiagnosticStatus(
            level=_LEVEL_BY_STATE[state], name=NODE_NAME, message=state, values=values
        )
        self._publish_state(DiagnosticArray(header=header, status=[status]))

    def publish_image(self, header: Any, image: np.ndarray) -> None:
        (height, width), data = image.shape[:2], self._adapter.pack_bytes(image.tobytes())
        self._publish_image(
            Image(
                header=header,
                height=height,
                width=width,
                encoding="bgr8",
                step=3 * width,
                data=data,
            )
        )
