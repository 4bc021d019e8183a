"""The sizes of picture that are refused before anything is allocated."""

from siamfcpp_ros.errors import UserError

MOST_PIXELS = 36_000_000  # of a compressed frame, which a few bytes can claim; 8K video has 33 million
LONGEST_SIDE = 32_766  # OpenCV 4 warps nothing longer
SHORTEST_SIDE = 4


def check_sides(width: int, height: int) -> None:
    if min(width, height) < SHORTEST_SIDE or max(width, height) > LONGEST_SIDE:
        raise UserError(f"an image of {width}x{height}: each side must be {SHORTEST_SIDE} to {LONGEST_SIDE} pixels")
