"""Bags for tests. A record is (topic, type, time, serialised message)."""

import dataclasses
import functools
import math
from pathlib import Path

import cv2
import numpy as np
from click.testing import CliRunner
from encodings_support import encode
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from siamfcpp_ros import Estimate, State, Tracker
from siamfcpp_ros.bags.messages import CHOICE, COMPRESSED_IMAGE, IMAGE, TRACK, VIDEO_LAYOUTS
from siamfcpp_ros.bags.replay import Replay
from siamfcpp_ros.cli.main import main
from siamfcpp_ros.synthetic import Footage

MSG = Path(__file__).parents[2] / "msg"
FOOTAGE = Footage((240, 180), 30, fps=20)
EPOCH, PERIOD = 1_800_000_000 * 10**9, 50_000_000


def siamfcpp(*arguments, fails=False):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert bool(result.exit_code) == fails, result.output
    return result.output


def replay(flight, tracker, overrides=None):
    again = Replay(flight, tracker, overrides or {})
    again.run()
    return again


@functools.cache
def types():
    store = get_typestore(Stores.ROS2_HUMBLE)
    for path in MSG.glob("*.msg"):
        store.register(get_types_from_msg(path.read_text(), f"siamfcpp_ros/msg/{path.stem}"))
    for name, layout in VIDEO_LAYOUTS.items():
        store.register(get_types_from_msg(layout.replace(",", "\n"), name))
    return store


def write_bag(path, records, storage="MCAP", compression=None):
    writer = Writer(path, version=8, storage_plugin=StoragePlugin[storage])
    if compression:
        writer.set_compression(CompressionMode[compression], CompressionFormat.ZSTD)
    with writer:
        connections = {}
        for topic, type_, time, data in sorted(records, key=lambda record: record[2]):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, type_, typestore=types())
            writer.write(connections[topic], time, data)
    return path


def stamp_of(index):
    return EPOCH + index * PERIOD


def time_message(stamp):
    return types().types["builtin_interfaces/msg/Time"](*divmod(stamp, 10**9))


def record(topic, type_, time, stamp, **fields):
    header = types().types["std_msgs/msg/Header"](time_message(stamp), "camera")
    zeros = {name: 0 for name, _ in types().fielddefs[type_][1]}
    message = types().types[type_](**{**zeros, "header": header, **fields})
    return topic, type_, time, bytes(types().serialize_cdr(message, type_))


def image(index, picture=None, topic="/camera", encoding="bgr8", stamp=None):
    picture = FOOTAGE.picture(index) if picture is None else picture
    when = stamp_of(index), stamp_of(index) if stamp is None else stamp
    if encoding == "jpeg":
        return record(topic, COMPRESSED_IMAGE, *when, format="jpeg", data=cv2.imencode(".jpg", picture)[1].ravel())
    *values, data = encode(picture, encoding)
    fields = dict(zip(("encoding", "width", "height", "step", "is_bigendian"), values, strict=True))
    return record(topic, IMAGE, *when, data=np.frombuffer(data, np.uint8), **fields)


def track(index, sequence, estimate, target_id, topic="/track", stamp=None, **fields):
    fields = {"updated": True, "latency": 0.008, **estimate.box._asdict(), **fields}
    fields |= {"state": int(estimate.state), "confidence": estimate.confidence, "quality": estimate.quality}
    when = stamp_of(index) + 9_000_000, stamp_of(index) if stamp is None else stamp
    return record(topic, TRACK, *when, sequence=sequence, target_id=target_id, **fields)


def choice(index, sequence, action, target_id, tracker, stamp, box=(math.nan,) * 4, catch_up=()):
    settings = dataclasses.asdict(tracker.settings)
    return record(
        "/target_choice",
        CHOICE,
        stamp_of(index) + 12_000_000,
        stamp,
        action=action,
        target_id=target_id,
        sequence=sequence,
        **dict(zip(("x", "y", "width", "height"), box, strict=True)),
        catch_up=[time_message(each) for each in catch_up],
        setting_names=list(settings),
        setting_values=np.array(list(settings.values()), float),
        plain=tracker.plain,
        model=tracker.engine.model.fingerprint,
        engine=tracker.engine.name,
    )


@functools.cache
def flown(stamps=stamp_of, delay=0):
    """Records of a flight, and the estimates by frame. It starts `delay` frames late, as if the node were restarted.

    The target is chosen on frame 2, by then two frames old. Frame 8 is dropped, a setting changes after 12, and the
    target is given up after 25.
    """
    tracker, records, estimates, target = Tracker(settings={"coast_seconds": 0.31}), [], {}, 0

    def step(index, box=None):
        sec, nanosec = divmod(stamps(index), 10**9)
        arguments = (FOOTAGE.picture(index), *([box] if box else []), sec + nanosec * 1e-9)
        return (tracker.init if box else tracker.update)(*arguments)

    for index in range(FOOTAGE.length):
        records.append(image(index + delay, FOOTAGE.picture(index), stamp=stamps(index)))
        if index == 8:
            continue
        estimates[index] = step(index) if target else Estimate(State.IDLE)
        fields = {"stamp": stamps(index), "dropped_frames": int(index > 8)}
        records.append(track(index + delay, len(estimates) - 1, estimates[index], target, **fields))
        place = index + delay, len(estimates)
        if index == 4:
            target, box = 1, FOOTAGE.box(2)
            step(2, box), step(3), step(4)
            records.append(choice(*place, 0, target, tracker, stamps(2), box, [stamps(3), stamps(4)]))
        elif index == 12:
            tracker.settings = tracker.settings.changed({"resize_rate": 0.93})
            records.append(choice(*place, 2, target, tracker, stamps(index)))
        elif index == 25:
            target = 0
            records.append(choice(*place, 1, target, tracker, stamps(index)))
    return records, estimates


def scripted(states, footage=FOOTAGE):
    """Records whose tracks have the true boxes, and a state for each letter: Idle, Tracking, Coasting, Lost."""
    records = []
    for index, letter in enumerate(states):
        state = State("ITCL".index(letter))
        estimate = Estimate(state, footage.box(index), 0.9, 0.8) if letter in "TC" else Estimate(state)
        records += [image(index, footage.picture(index)), track(index, index, estimate, int(letter != "I"))]
    return records
