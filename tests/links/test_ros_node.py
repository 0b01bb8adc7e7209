"""`edge-tracker ros` with a real ROS 1 master, publisher and subscriber on loopback."""

import select
import signal
import socket
import subprocess
import sys
from collections import defaultdict
from contextlib import ExitStack, contextmanager, suppress
from itertools import count

import numpy as np
import pytest
from helpers import ROOT, find_free_port, wait_until

from edge_tracker import Box
from edge_tracker.sources import open_source

rospy = pytest.importorskip("rospy", reason="ROS 1 is absent. .ci/debian-python runs these tests.")
rosgraph = pytest.importorskip("rosgraph")
sensor_msgs = pytest.importorskip("sensor_msgs.msg")
geometry_msgs = pytest.importorskip("geometry_msgs.msg")
diagnostic_msgs = pytest.importorskip("diagnostic_msgs.msg")

NODE_COMMAND = (sys.executable, "-m", "edge_tracker", "ros")
NAMESPACE_NUMBERS = count()


@contextmanager
def run_process(*command, **options):
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture(scope="module", autouse=True)
def master(tmp_path_factory):
    port = find_free_port(socket.SOCK_STREAM)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("ROS_MASTER_URI", f"http://127.0.0.1:{port}")
        patch.setenv("ROS_HOSTNAME", "localhost")
        patch.setenv("ROS_HOME", str(tmp_path_factory.mktemp("ros")))
        with run_process("rosmaster", "--core", "-p", port):
            wait_until(rosgraph.is_master_online)
            rospy.init_node("test", [], disable_signals=True)
            yield
            rospy.signal_shutdown("finished")


def create_image(pixels, encoding, seconds, frame_id="optical"):
    height, width = pixels.shape[:2]
    message = sensor_msgs.Image(
        height=height, width=width, encoding=encoding, step=pixels[0].nbytes, data=pixels.tobytes()
    )
    message.header.stamp, message.header.frame_id = rospy.Time.from_sec(100 + seconds), frame_id
    return message


def create_camera_info():
    return sensor_msgs.CameraInfo(width=640, height=360, K=[460, 0, 320, 0, 460, 180, 0, 0, 1])


class Client:
    """A camera and a subscriber of the node `name`."""

    def __init__(self, name):
        self.messages, camera = defaultdict(list), f"/camera_{name}"
        self.options = f"--topic={camera}/image", f"--depth-topic={camera}/depth", f"__name:={name}"
        self.color, self.depth, self.info, self.roi = self._publishers = [
            rospy.Publisher(topic, message_class, queue_size=100, tcp_nodelay=True)
            for topic, message_class in {
                f"{camera}/image": sensor_msgs.Image,
                f"{camera}/depth": sensor_msgs.Image,
                f"{camera}/camera_info": sensor_msgs.CameraInfo,
                f"/{name}/roi": sensor_msgs.RegionOfInterest,
            }.items()
        ]
        self._subscribers = [
            rospy.Subscriber(f"/{name}/{topic}", message_class, self.messages[topic].append)
            for topic, message_class in {
                "state": diagnostic_msgs.DiagnosticArray,
                "box": geometry_msgs.PolygonStamped,
                "point": geometry_msgs.PointStamped,
                "image": sensor_msgs.Image,
            }.items()
        ]

    def is_connected(self):
        return all(item.get_num_connections() for item in self._publishers + self._subscribers)

    def find_message(self, topic, image):
        matches = (item for item in self.messages[topic] if item.header.stamp == image.header.stamp)
        return next(matches, None)

    def send_frame(self, frame, depth_encoding="16UC1", depth_frame_id="optical"):
        """Return the image, and the node's status for it."""
        depth = frame.depth
        if depth_encoding == "32FC1":
            depth = depth.astype(np.float32) / 1000
            depth[::7, ::5] = np.nan
        self.info.publish(create_camera_info())
        self.depth.publish(create_image(depth, depth_encoding, frame.timestamp, depth_frame_id))
        return self.send_image(create_image(frame.color[..., ::-1], "rgb8", frame.timestamp))

    def send_image(self, image):
        """It is sent again after a second, since ROS drops messages while it connects."""
        self.messages["state"].clear()
        for _ in range(30):
            self.color.publish(image)
            with suppress(AssertionError):
                return image, wait_until(lambda: self.find_message("state", image), 1).status[0]
        raise AssertionError("the node published no state")

    def send_until(self, frame, condition, **options):
        """Repeat `frame`, since ROS does not order messages across topics."""

        def check_status():
            status = self.send_frame(frame, **options)[1]
            return condition(status) and status

        return wait_until(check_status)

    def select_box(self, box):
        x, y, w, h = map(round, box)
        self.roi.publish(x_offset=x, y_offset=y, width=w, height=h)


@pytest.fixture
def start_node():
    with ExitStack() as stack:

        def start_client(*options, name=None):
            client = Client(name or f"node{next(NAMESPACE_NUMBERS)}")
            client.process = stack.enter_context(
                run_process(
                    *NODE_COMMAND,
                    "--annotate",
                    "--timeout=60",
                    *options,
                    *client.options,
                    stderr=subprocess.PIPE,
                )
            )
            wait_until(client.is_connected)
            return client

        yield start_client


def get_problems(status):
    return " ".join(item.value for item in status.values if item.key == "problem")


def start_track(client, synthetic_sequence, **options):
    frame = synthetic_sequence.frames[0]
    assert client.send_frame(frame, **options)[1].message == "idle"
    client.select_box(synthetic_sequence.boxes[0])
    return client.send_until(frame, lambda status: status.message == "tracking", **options)


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
def test_node_publishes_box_point_and_image(start_node, synthetic_sequence, encoding):
    client = start_node()
    start_track(client, synthetic_sequence, depth_encoding=encoding)
    for frame in synthetic_sequence.frames[1:]:
        image, status = client.send_frame(frame, encoding)
        assert (status.message, status.level, get_problems(status)) == ("tracking", 0, "")
    box, point, annotated = (
        wait_until(lambda topic=topic: client.find_message(topic, image))
        for topic in ("box", "point", "image")
    )
    assert {message.header.frame_id for message in (box, point, annotated)} == {"optical"}
    start, _, end, _ = box.polygon.points
    expected_box = Box(*synthetic_sequence.boxes[-1])
    assert expected_box.compute_iou(Box(start.x, start.y, end.x - start.x, end.y - start.y)) > 0.6
    x, y = expected_box.centre
    expected = np.array([(x - 320) / 460, (y - 180) / 460, 1]) * frame.depth[int(y), int(x)] / 1000
    assert [point.point.x, point.point.y, point.point.z] == pytest.approx(
        expected, abs=0.02 * expected[2]
    )
    pixels = np.frombuffer(annotated.data, np.uint8).reshape(360, 640, 3)
    assert pixels[round(start.y), round(x)].tolist() == [60, 220, 60]


def test_absent_target_has_no_box_and_empty_roi_stops(start_node, synthetic_sequence):
    client, frame = start_node(), synthetic_sequence.frames[0]
    start_track(client, synthetic_sequence)
    image, status = client.send_frame(frame._replace(color=frame.color * 0, timestamp=2))
    assert (status.message, status.level) == ("lost", 1)
    assert wait_until(lambda: client.find_message("box", image)).polygon.points == []
    assert client.find_message("point", image) is None
    client.select_box((0, 0, 0, 0))
    client.send_until(frame, lambda status: status.message == "idle")


def test_node_skips_to_newest_frame(start_node, synthetic_sequence):
    client = start_node()
    start_track(client, synthetic_sequence)
    client.process.send_signal(signal.SIGSTOP)
    images = [
        create_image(synthetic_sequence.frames[0].color, "bgr8", 1 + index / 30)
        for index in range(40)
    ]
    for image in images:
        client.color.publish(image)
    client.process.send_signal(signal.SIGCONT)
    wait_until(lambda: client.find_message("state", images[-1]))
    assert sum(bool(client.find_message("state", image)) for image in images) < 30


def test_silent_topics_are_reported_and_logged_once(start_node, synthetic_sequence):
    client = start_node("--timeout=0.3")
    wait_until(lambda: len(client.messages["state"]) > 3)
    status = client.messages["state"][-1].status[0]
    assert (status.message, status.level) == ("stale", 3)
    for publisher in (client.color, client.depth, client.info):
        assert publisher.resolved_name in get_problems(status)
    client.process.terminate()
    assert client.process.communicate()[1].count(f"No message on {client.color.resolved_name}") == 1
    assert client.process.returncode == 130


def test_node_survives_bad_messages(start_node, synthetic_sequence):
    client, frame = start_node(), synthetic_sequence.frames[0]
    client.select_box((5000, 0, 10, 10))
    assert (
        client.send_until(frame, lambda status: "outside" in get_problems(status)).message == "idle"
    )
    start_track(client, synthetic_sequence)
    _, status = client.send_image(create_image(frame.color, "h264", 1))
    assert status.message == "error" and "h264" in get_problems(status)
    _, status = client.send_image(create_image(frame.color[:180, :320], "bgr8", 2))
    assert status.message == "error" and "size changed" in get_problems(status)
    assert client.send_frame(frame._replace(timestamp=-50))[1].message == "tracking"


@pytest.mark.parametrize("is_aligned", [False, True])
def test_depth_of_another_frame_needs_option(start_node, synthetic_sequence, is_aligned):
    box = ",".join(map(str, synthetic_sequence.boxes[0]))
    client = start_node("--box", box, *["--aligned-depth"] * is_aligned)
    for frame in synthetic_sequence.frames[:6]:
        _, status = client.send_frame(frame, depth_frame_id="depth")
    assert status.message == "tracking" and ("frame ID" in get_problems(status)) is not is_aligned
    assert bool(client.messages["point"]) is is_aligned


def test_client_example_prints_position(start_node, synthetic_sequence):
    client, frame = start_node(name="edge_tracker"), synthetic_sequence.frames[0]
    command = (
        sys.executable,
        ROOT / "examples" / "ros_client.py",
        *map(round, synthetic_sequence.boxes[0]),
    )
    with run_process(*command, stdout=subprocess.PIPE) as process:
        wait_until(
            lambda: client.send_frame(frame) and select.select([process.stdout], [], [], 0)[0]
        )
        line = process.stdout.readline()
    x, y = Box(*synthetic_sequence.boxes[0]).centre
    assert float(line.split()[2]) == pytest.approx(frame.depth[int(y), int(x)] / 1000, rel=0.02)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        ("--modle", "neither an option"),
        ("--topic=not a name", "not a name"),
        ("__master:=http://127.0.0.1:{}", "Start roscore"),
    ],
)
def test_bad_argument_is_one_line_error(argument, message):
    argument = argument.format(find_free_port(socket.SOCK_STREAM))
    process = subprocess.run([*NODE_COMMAND, argument], capture_output=True, text=True, timeout=60)
    assert process.returncode and message in process.stderr and process.stderr.count("\n") == 1


@pytest.mark.parametrize("compression", ["none", "bz2", "lz4"])
def test_bag_written_by_ros_is_read(synthetic_sequence, tmp_path, compression):
    frames = synthetic_sequence.frames[:3]
    with pytest.importorskip("rosbag").Bag(str(tmp_path / "a.bag"), "w", compression) as bag:
        bag.write("/camera/camera_info", create_camera_info())
        for frame in frames:
            bag.write("/camera/image", create_image(frame.color, "bgr8", frame.timestamp))
            bag.write("/camera/depth", create_image(frame.depth, "16UC1", frame.timestamp))
    source = open_source(tmp_path / "a.bag")
    assert source.intrinsics == (460, 460, 320, 180)
    np.testing.assert_equal([frame[::2] for frame in source], [frame[::2] for frame in frames])
