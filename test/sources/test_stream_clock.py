"""Which frames of a stream are handed on, and with what stamps, on a made-up clock."""

import numpy as np
import pytest

from siamfcpp_ros.sources import stream_clock
from siamfcpp_ros.sources.stream_clock import StreamClock

PERIOD, DECODING = 1 / 30, 0.003
EXPOSED = np.arange(300) * PERIOD


def read(sent, timestamps=EXPOSED, decoding=DECODING, clock=None):
    """When each frame leaves the decoder, and its moment: NaN if it is passed over."""
    clock, arrivals, moments = clock or StreamClock(), [0.0], []
    for ready, timestamp in zip(sent, timestamps, strict=True):
        arrivals.append(max(ready, arrivals[-1]) + decoding)
        moments.append(clock.place(timestamp, arrivals[-1]))
    return np.array(arrivals[1:]), np.array(moments, float)


@pytest.mark.parametrize("timestamps", [EXPOSED, EXPOSED + 5000, 0 * EXPOSED])
@pytest.mark.parametrize("hold", [0.8, 4])
def test_of_a_backlog_only_the_very_first_frame_is_handed_on(timestamps, hold):
    sent = np.maximum(EXPOSED, 1)  # the server begins with the frames since its last key frame
    sent[100:] = np.maximum(sent[100:], sent[100] + hold)
    arrivals, moments = read(sent, timestamps)
    handed = np.isfinite(moments)
    assert handed[0] and (arrivals - EXPOSED)[handed][1:].max() < PERIOD
    assert handed[40:100].all() and handed[245:].all()


def test_jitter_drops_no_frame_and_stays_out_of_the_stamps():
    arrivals, moments = read(EXPOSED + np.random.default_rng(0).exponential(0.012, len(EXPOSED)))
    assert np.std((moments - EXPOSED)[30:]) < 0.002 < 0.008 < np.std(arrivals - EXPOSED)
    assert (np.diff(moments[30:]) > 0).all() and (moments <= arrivals)[30:].all()


def test_a_stream_that_comes_in_bursts_gives_the_newest_of_each():
    _, moments = read(EXPOSED[3::4].repeat(4) + 0.01, decoding=1e-4)
    assert np.isfinite(moments[23::4]).all()


@pytest.mark.parametrize(
    ("sent", "timestamps"),
    [
        (EXPOSED + 0.5 * (EXPOSED > 3), EXPOSED),  # the link becomes slower for good
        (EXPOSED, EXPOSED % 4),  # the camera begins again
        (EXPOSED, EXPOSED + 100 * (EXPOSED > 3)),
        (EXPOSED, EXPOSED * 0.6),  # the camera is slower than its timestamps say
        (EXPOSED, EXPOSED * 2),
    ],
)
def test_odd_timestamps_cost_few_frames_and_keep_the_stamps_near(sent, timestamps):
    arrivals, moments = read(sent, timestamps)
    assert np.isnan(moments[70:]).sum() <= 3
    assert np.nanmax(np.abs(arrivals - moments)) <= stream_clock.MOST_JITTER + 1e-9


@pytest.mark.parametrize("busy", [False, True])
def test_a_growing_delay_is_an_overload_only_if_the_reader_is_busy(monkeypatch, busy):
    clock = StreamClock()
    monkeypatch.setattr(stream_clock.time, "thread_time", lambda: clock._arrived * (0.9 if busy else 0.1))
    read(EXPOSED, decoding=1.5 * PERIOD, clock=clock)
    assert clock.overloaded == busy
