"""An RTSP server that reads frames from standard input: rtsp_server.py HOST PORT PATH BITRATE.

It runs as a script on any Python with GStreamer's bindings, so it imports nothing from this
package. Each frame is a header of width and height, and then I420 pixels. It prints one line:
"ready", or the reason why it cannot serve.
"""

from __future__ import annotations

import os
import socket
import struct
import sys
import threading
from typing import Any

HEADER = struct.Struct("<II")
KEYFRAME_INTERVAL = 30
RTP_PORT_RANGE = (50000, 50099)
_CAPS = "video/x-raw,format=I420,framerate=30/1,colorimetry=bt601"
# Both encoders have no B-frames, which would add latency.
_ENCODERS = {
    "nvv4l2h264enc": "nvvidconv ! video/x-raw(memory:NVMM),format=NV12 ! nvv4l2h264enc "
    "bitrate={bitrate} iframeinterval={interval} idrinterval={interval} insert-sps-pps=true "
    "maxperf-enable=true poc-type=2",
    "x264enc": "x264enc tune=zerolatency speed-preset=ultrafast threads=1 bitrate={kilobits} "
    "key-int-max={interval}",
}


def create_pipeline(available_elements: list[str], bitrate: int) -> str:
    """The first of _ENCODERS that is available, which is the hardware's on a Jetson."""
    name = next((name for name in _ENCODERS if name in available_elements), None)
    if name is None:
        raise RuntimeError("GStreamer has no H.264 encoder. Install gstreamer1.0-plugins-ugly")
    encoder = _ENCODERS[name].format(
        bitrate=bitrate, kilobits=bitrate // 1000, interval=KEYFRAME_INTERVAL
    )
    return (
        "( appsrc name=source is-live=true do-timestamp=true format=time ! "
        f"{encoder} ! rtph264pay name=pay0 pt=96 config-interval=-1 )"
    )


class Server:
    def __init__(self, host: str, port: str, path: str, bitrate: str) -> None:
        import gi

        gi.require_version("Gst", "1.0")
        gi.require_version("GstRtspServer", "1.0")
        from gi.repository import GLib, Gst, GstRtspServer

        Gst.init(None)
        self._gst = Gst
        self._source: Any = None
        address = socket.gethostbyname(host)
        socket.create_server((address, int(port))).close()  # GStreamer does not report the cause
        factory = GstRtspServer.RTSPMediaFactory()
        factory.set_launch(
            create_pipeline(list(filter(Gst.ElementFactory.find, _ENCODERS)), int(bitrate))
        )
        factory.set_shared(True)
        # Without a pool, the RTP and RTCP sockets would bind every interface.
        pool = GstRtspServer.RTSPAddressPool()
        pool.add_range(address, address, *RTP_PORT_RANGE, 0)
        factory.set_address_pool(pool)
        factory.connect("media-configure", self._configure_media)
        self._server = GstRtspServer.RTSPServer(address=address, service=port)
        self._server.get_mount_points().add_factory(path, factory)
        if not self._server.attach(None):
            raise RuntimeError("GStreamer cannot listen on that address")
        GLib.timeout_add_seconds(5, self._remove_expired_sessions)
        threading.Thread(target=GLib.MainLoop.new(None, False).run, daemon=True).start()

    def push_frames(self) -> None:
        """Return when standard input ends. A frame is dropped if the encoder is behind."""
        stream = sys.stdin.buffer
        while len(header := stream.read(HEADER.size)) == HEADER.size:
            width, height = HEADER.unpack(header)
            pixels, source = stream.read(width * height * 3 // 2), self._source
            if source is not None and source.props.current_level_bytes <= len(pixels):
                caps = f"{_CAPS},width={width},height={height}"
                source.props.caps = self._gst.Caps.from_string(caps)
                source.emit("push-buffer", self._gst.Buffer.new_wrapped(pixels))

    def _configure_media(self, _factory: Any, media: Any) -> None:
        self._source = media.get_element().get_by_name("source")

    def _remove_expired_sessions(self) -> bool:
        self._server.get_session_pool().cleanup()
        return True


def main() -> None:
    try:
        server = Server(*sys.argv[1:])
    except (ImportError, ValueError) as error:
        print(f"{error}. Install python3-gi and gir1.2-gst-rtsp-server-1.0")
    except (OSError, RuntimeError) as error:
        print(error)
    else:
        print("ready", flush=True)
        server.push_frames()
        os._exit(0)  # GStreamer's threads may be blocked on a client


if __name__ == "__main__":
    main()
