"""Where frames come from outside ROS: a video, a folder of images, a camera or a stream."""

import logging
from pathlib import Path

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.sources.addresses import is_live, redacted
from siamfcpp_ros.sources.base import DEFAULT_FPS, Source
from siamfcpp_ros.sources.images import IMAGE_SUFFIXES, ImageFiles, is_image, list_images, natural_key
from siamfcpp_ros.sources.live import LiveSource
from siamfcpp_ros.sources.video import VideoFile

__all__ = ["DEFAULT_FPS", "ImageFiles", "Source", "VideoFile", "list_images", "natural_key", "open_source"]

log = logging.getLogger(__name__)


def open_source(name: str | Path, fps: float | None = None) -> Source:
    """A video, a folder of images, a camera's number or device, a stream's address or a GStreamer pipeline.

    `fps` overrides the times of a folder or a video.
    """
    if is_live(name):
        return LiveSource(str(name), fps).connect()
    path = Path(name).expanduser()
    if path.is_file():
        return ImageFiles([path], fps) if is_image(path) else VideoFile(path, fps)
    if not path.is_dir():
        raise UserError(
            f"{redacted(name)} does not exist: expected a video, a folder of images, a camera or a stream's address"
        )
    if not (paths := list_images(path)):
        raise UserError(f"{path} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
    images = ImageFiles(paths, fps)
    if images.assumed_fps:
        log.warning("%s has no known rate, so %g frames a second are assumed: give its fps", path, images.fps)
    return images
