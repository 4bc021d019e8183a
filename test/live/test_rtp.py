import socket

import numpy as np
from stream_support import needs, until

from siamfcpp_ros import Estimate, State
from siamfcpp_ros.imaging.frame import BgrFrame
from siamfcpp_ros.live.rtp import RtpSender


@needs("ffmpeg")
def test_a_camera_that_changes_its_size_is_announced_and_sent_anew():
    with socket.socket(type=socket.SOCK_DGRAM) as receiver:
        receiver.bind(("127.0.0.1", 0))
        receiver.settimeout(60)
        streams, senders = [], set()
        sender = RtpSender(f"udp://127.0.0.1:{receiver.getsockname()[1]}", 320, 10.0, 100_000, streams.append)
        for count, shape in enumerate([(480, 640, 3), (101, 201, 3)], 1):
            sender.offer(BgrFrame(np.zeros(shape, np.uint8)), Estimate(State.IDLE))
            until(lambda count=count: len(streams) == count)
            while len(senders) < count:
                senders.add(receiver.recv(2000)[8:12])  # each encoder names itself in the RTP header
        sender.close()
    assert [(each["width"], each["height"]) for each in streams] == [(320, 240), (200, 100)]
