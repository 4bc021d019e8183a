"""Where frames come from outside ROS: a video, a folder of images or a camera."""

from pathlib import Path

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.sources.base import DEFAULT_FPS, Source
from siamfcpp_ros.sources.camera import Camera
from siamfcpp_ros.sources.images import IMAGE_SUFFIXES, ImageFiles, is_image, list_images, natural_key, read_image
from siamfcpp_ros.sources.video import VideoFile

__all__ = [
    "DEFAULT_FPS",
    "ImageFiles",
    "Source",
    "VideoFile",
    "list_images",
    "natural_key",
    "open_source",
    "read_image",
]


def open_source(name: str | Path, fps: float | None = None) -> Source:
    """A video, a folder of images, or a camera's number or device. `fps` overrides a folder's or a video's rate."""
    path = Path(name).expanduser()
    if path.is_dir():
        if not (paths := list_images(path)):
            raise UserError(f"{path} holds no images ({', '.join(sorted(IMAGE_SUFFIXES))})")
        return ImageFiles(paths, fps or DEFAULT_FPS)
    if path.is_file():
        return ImageFiles([path], fps or DEFAULT_FPS) if is_image(path) else VideoFile(path, fps)
    if path.is_char_device():
        return Camera(str(path))
    if str(name).isdecimal():
        return Camera(int(str(name)))
    raise UserError(f"{name} does not exist: expected a video, a folder of images or a camera")
