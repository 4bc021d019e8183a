"""Turns a BGR picture into what a camera would send."""

import cv2
import numpy as np


def encode(picture, encoding, padding=0, big_endian=False):
    """The arguments of `decode_raw`."""
    height, width = picture.shape[:2]
    rows = _pixels(picture, encoding)
    rows = rows.astype(rows.dtype.newbyteorder(">" if big_endian else "<"), order="C")
    rows = np.pad(rows.reshape(len(rows), -1).view(np.uint8), ((0, 0), (0, padding)), constant_values=255)
    if encoding == "nv24":  # a row of colour is twice as long, and is padded once at its end
        chroma = rows[height:, :width].reshape(height, -1)
        rows[height:] = np.pad(chroma, ((0, 0), (0, 2 * padding))).reshape(2 * height, -1)
    return encoding, width, height, rows.shape[1], int(big_endian), rows.tobytes()


def _pixels(picture, encoding):
    height, width = picture.shape[:2]
    if encoding[:3] in ("rgb", "bgr"):
        order = encoding.rstrip("168").upper()
        pixels = picture if order == "BGR" else cv2.cvtColor(picture, getattr(cv2, f"COLOR_BGR2{order}"))
        return pixels if encoding.endswith("8") else 257 * pixels.astype(np.uint16)
    if encoding.startswith(("mono", "bayer")):
        plane = cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)
        for cell, colour in enumerate(encoding[6:10]):
            row, column = divmod(cell, 2)
            plane[row::2, column::2] = picture[row::2, column::2, "bgr".index(colour)]
        return plane if encoding.endswith("8") else 7000 + 5 * plane.astype(np.uint16)  # a narrow, thermal band
    luma = cv2.cvtColor(picture, cv2.COLOR_BGR2YUV_I420)[:height]
    if encoding in ("nv16", "nv24"):
        cells = cv2.cvtColor(picture.repeat(2, 0).repeat(2, 1), cv2.COLOR_BGR2YUV_I420)[2 * height :]
        chroma = np.dstack(cells.reshape(2, height, width))
        if encoding == "nv16":
            chroma = cv2.resize(chroma, (width // 2, height), interpolation=cv2.INTER_AREA)
        return np.vstack([luma, chroma.reshape(-1, width)])
    means = cv2.resize(picture, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA).repeat(2, 0).repeat(2, 1)
    u, v = cv2.cvtColor(means, cv2.COLOR_BGR2YUV_I420)[height:].reshape(2, height // 2, width // 2)
    chroma = np.dstack([v, u] if encoding == "nv21" else [u, v]).reshape(height // 2, width)
    if encoding in ("nv12", "nv21"):
        return np.vstack([luma, chroma])
    chroma = chroma.repeat(2, axis=0)
    return np.dstack([chroma, luma] if encoding in ("uyvy", "yuv422") else [luma, chroma])
