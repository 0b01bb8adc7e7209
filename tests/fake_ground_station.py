"""A ground station on loopback, which sends commands and waits for messages."""

import socket
import time

from helpers import wait_until
from pymavlink.dialects.v20 import common as mav

STATUS = "CAMERA_TRACKING_IMAGE_STATUS"
STATUS_ID = mav.MAVLINK_MSG_ID_CAMERA_TRACKING_IMAGE_STATUS
TRACK_RECTANGLE = mav.MAV_CMD_CAMERA_TRACK_RECTANGLE
STOP_TRACKING = mav.MAV_CMD_CAMERA_STOP_TRACKING


class GroundStation:
    def __init__(self):
        self.socket = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(30)
        self.url = f"udpout:127.0.0.1:{self.socket.getsockname()[1]}"
        self.station = mav.MAVLink(self, 255, 190)
        self.received_messages = []

    def write(self, data):
        self.socket.sendto(data, self.address)

    def wait_for_message(self, message_type, condition=lambda message: True):
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            data, self.address = self.socket.recvfrom(1024)
            self.received_messages.append(message := self.station.decode(bytearray(data)))
            if message.get_type() == message_type and condition(message):
                return message
        raise AssertionError(f"Timed out waiting for a matching {message_type}.")

    def send_command(self, command, *parameters, target=(1, 100)):
        self.station.command_long_send(*target, command, 0, *[*parameters, *[0] * 7][:7])

    def execute_command(self, command, *parameters, **options):
        """Return the MAV_RESULT. An acknowledgment of an earlier command fails the test."""
        self.send_command(command, *parameters, **options)
        ack = self.wait_for_message("COMMAND_ACK")
        assert (ack.command, ack.target_system, ack.target_component) == (command, 255, 190)
        return ack.result

    def start_tracking(self, corners):
        wait_until(
            lambda: self.execute_command(TRACK_RECTANGLE, *corners) == mav.MAV_RESULT_ACCEPTED
        )

    def get_received_types(self):
        return {message.get_type() for message in self.received_messages}
