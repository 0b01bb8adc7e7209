"""Autopilots with a gimbal, on loopback. Each follows its project's gimbal manager source."""

import math
import socket
import threading
import time
from contextlib import suppress

import numpy as np
from pymavlink.dialects.v20 import common as mav
from pymavlink.quaternion import QuaternionBase

CAMERA = (1, 100)
HEADING = math.radians(170)
MAX_RATE = math.radians(200)
LATITUDE, LONGITUDE, HOME_ALTITUDE, HEIGHT = -33.9, 151.2, 20.0, 50.0


class Autopilot:
    """`angles` are the gimbal's pitch and its yaw from north. No rate has a timeout."""

    def __init__(self, sends_attitude=True):
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.socket.bind(("127.0.0.1", 0))
        self.socket.settimeout(0.005)
        self.url = f"udpout:127.0.0.1:{self.socket.getsockname()[1]}"
        self.link, self.station = mav.MAVLink(self, 1, 1), mav.MAVLink(self, 255, 190)
        self.sends_attitude, self.claim_result = sends_attitude, mav.MAV_RESULT_ACCEPTED
        self.initial_angles = np.array([-math.pi / 4, HEADING])
        self.angles, self.setpoint, self.rates = (
            self.initial_angles,
            self.initial_angles,
            np.zeros(2),
        )
        self.controller, self.address, self.messages = (0, 0), None, []
        self.channels, self.follow_targets = [1500] * 8 + [1000] * 10, []
        self._is_closed, self._thread = False, threading.Thread(target=self._run_loop)
        self._thread.start()

    def write(self, data):
        if self.address:
            self.socket.sendto(data, self.address)

    def close(self):
        self._is_closed = True
        self._thread.join()
        self.socket.close()

    def list_messages(self, message_type):
        return [message for message in list(self.messages) if message.get_type() == message_type]

    def _run_loop(self):
        last_time, next_telemetry_time, next_heartbeat_time = time.monotonic(), 0, 0
        while not self._is_closed:
            with suppress(socket.timeout):
                data, self.address = self.socket.recvfrom(1024)
                self.messages.append(message := self.link.decode(bytearray(data)))
                if handler := getattr(self, f"handle_{message.get_type().lower()}", None):
                    handler(message, (message.get_srcSystem(), message.get_srcComponent()))
            now = time.monotonic()
            interval, last_time = now - last_time, now
            self.setpoint = self.setpoint + self.rates * interval
            error = (self.setpoint - self.angles + math.pi) % math.tau - math.pi
            self.angles = self.angles + error.clip(-MAX_RATE * interval, MAX_RATE * interval)
            if self.address and now >= next_heartbeat_time:
                self.link.heartbeat_send(mav.MAV_TYPE_QUADROTOR, self.autopilot_type, 0, 0, 4)
                next_heartbeat_time = now + 1
            if now >= next_telemetry_time:
                self._send_telemetry(int(now * 1000) % 2**32)
                next_telemetry_time = now + 0.05

    def _send_telemetry(self, time_ms):
        self.link.gimbal_manager_status_send(time_ms, 0, 2, 0, 0, 0, 0)  # a second, idle gimbal
        self.link.gimbal_manager_status_send(time_ms, 0, 1, *self.controller, 0, 0)
        self.link.rc_channels_send(time_ms, 18, *self.channels, 255)
        self.link.attitude_send(time_ms, 0.1, -0.2, HEADING, 0, 0, 0)
        millimeters = int((HOME_ALTITUDE + HEIGHT) * 1000), int(HEIGHT * 1000)
        self.link.global_position_int_send(
            time_ms, int(LATITUDE * 1e7), int(LONGITUDE * 1e7), *millimeters, 0, 0, 0, 0
        )
        if self.sends_attitude:
            flags, heading = self.attitude_flags, HEADING * self.has_vehicle_frame_yaw
            for device_id, (pitch, yaw) in ((2, (0, 0)), (1, self.angles)):
                quaternion = QuaternionBase([0, pitch, yaw - heading]).q
                self.link.gimbal_device_attitude_status_send(
                    0, 0, time_ms, flags, quaternion, 0, 0, 0, 0, math.nan, math.nan, device_id
                )

    def handle_command_long(self, command, sender):
        if command.command == mav.MAV_CMD_DO_GIMBAL_MANAGER_CONFIGURE:
            if command.param1 == -3:
                self.controller = (0, 0) if self.controller == sender else self.controller
            elif self.claim_result == mav.MAV_RESULT_ACCEPTED:
                self.controller = int(command.param1), int(command.param2)
            self.link.command_ack_send(command.command, self.claim_result, 0, 0, *sender)

    def _apply_setpoint(self, message):
        if not np.isnan(message.q).any():
            heading = 0 if message.flags & mav.GIMBAL_MANAGER_FLAGS_YAW_LOCK else HEADING
            self.setpoint = QuaternionBase(message.q).euler[1:] + np.array([0, heading])
        self.rates = np.nan_to_num([message.angular_velocity_y, message.angular_velocity_z])


class Px4(Autopilot):
    """It obeys only the primary controller, and ignores GIMBAL_MANAGER_SET_PITCHYAW."""

    autopilot_type, has_vehicle_frame_yaw = mav.MAV_AUTOPILOT_PX4, False
    attitude_flags = mav.GIMBAL_DEVICE_FLAGS_YAW_LOCK

    def handle_gimbal_manager_set_attitude(self, message, sender):
        if sender == self.controller:
            self._apply_setpoint(message)

    def handle_follow_target(self, message, sender):
        self.follow_targets.append(message)


class ArduPilot(Autopilot):
    """It obeys any sender, and each setpoint overrides the mode that the pilot's RC chose."""

    autopilot_type, has_vehicle_frame_yaw = mav.MAV_AUTOPILOT_ARDUPILOTMEGA, True
    attitude_flags = mav.GIMBAL_DEVICE_FLAGS_YAW_LOCK | mav.GIMBAL_DEVICE_FLAGS_YAW_IN_VEHICLE_FRAME
    PITCH_CHANNEL, RETRACT_CHANNEL = 7, 9
    mount_mode = mav.MAV_MOUNT_MODE_RC_TARGETING

    def handle_gimbal_manager_set_attitude(self, message, sender):
        rates = message.angular_velocity_x, message.angular_velocity_y, message.angular_velocity_z
        # It ignores an angle with rates, and would pass a rate of NaN to the motors.
        if np.isnan(message.q).any() != np.isnan(rates).any():
            self.mount_mode = mav.MAV_MOUNT_MODE_MAVLINK_TARGETING
            self._apply_setpoint(message)

    def handle_command_long(self, command, sender):
        if command.command == mav.MAV_CMD_DO_MOUNT_CONTROL:
            self.mount_mode = command.param7
        super().handle_command_long(command, sender)

    def handle_param_request_read(self, request, sender):
        options = {f"RC{self.PITCH_CHANNEL}_OPTION": 213, f"RC{self.RETRACT_CHANNEL}_OPTION": 27}
        self.link.param_value_send(
            request.param_id.encode(),
            options.get(request.param_id, 0),
            mav.MAV_PARAM_TYPE_INT16,
            1000,
            0,
        )

    def handle_follow_target(self, message, sender):
        if sender[0] != 1:
            self.follow_targets.append(message)
