import contextlib
import resource

import av
import numpy as np
import pytest

from siamfcpp_ros.imaging.video import CONTAINERS, VideoWriter

PICTURES = np.random.default_rng(0).integers(256, size=(120, 48, 64, 3), dtype=np.uint8)


@contextlib.contextmanager
def room_for(size):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def write(path):
    with VideoWriter(path, 20) as video:
        for picture in PICTURES:
            video.write(picture)


def played(path):
    with av.open(str(path)) as container:
        return sum(1 for _ in container.decode(video=0))


@pytest.mark.parametrize("suffix", CONTAINERS)
def test_a_video_plays_up_to_where_the_disk_filled(tmp_path, suffix):
    path = tmp_path / f"a{suffix}"
    write(path)
    size = path.stat().st_size
    assert played(path) == 120
    for room in (size // 4, size // 2, size - 10):  # the last leaves no room for the index
        with pytest.raises(OSError, match=path.name), room_for(room):
            write(path)
        assert 120 * room / size - 15 < played(path) <= 120


def test_missing_frames_are_black_and_alone_make_no_file(tmp_path):
    with VideoWriter(tmp_path / "none.mp4", 20) as nothing, VideoWriter(tmp_path / "a.mp4", 20) as video:
        nothing.write(None)
        for picture in (None, PICTURES[0], None):
            video.write(picture)
    with av.open(str(tmp_path / "a.mp4")) as container:
        assert [frame.to_ndarray(format="bgr24").mean() > 9 for frame in container.decode(video=0)] == [0, 1, 0]
    assert not (tmp_path / "none.mp4").exists()
