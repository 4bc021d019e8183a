"""What light, lens, distance and compression do to a picture."""

import cv2
import numpy as np

SHADES = (0.3, 0), (0.45, 150), (-1, 255)  # gain and lift
LEVELS = np.linspace(0, 1, 256)[:, None]


def recolouring(rng: np.random.Generator) -> np.ndarray:
    """A 3x4 colour map for `cv2.transform` that makes an object clearly another one of its kind."""
    if rng.random() < 0.3:
        # White paint for black, or black for white.
        gain, lift = SHADES[int(rng.integers(len(SHADES)))]
        return np.column_stack([gain * np.eye(3), np.full(3, lift)])
    mix = np.eye(3)[rng.permutation(3)] * rng.uniform(0.5, 1.1)
    tint = rng.normal(0, 1, 3)
    return np.column_stack([mix, 70 * tint / np.linalg.norm(tint) + rng.uniform(-20, 50)])


def recorded(views: list[np.ndarray], object_size: float, pixel: float, rng: np.random.Generator) -> list[np.ndarray]:
    """`pixel` is the least size of the camera's pixels in the views."""
    # A small object's pixels are already coarse.
    coarsest = np.clip(object_size / 10, 1, 6)
    coarseness = np.full(len(views), coarsest ** rng.random() if rng.random() < 0.4 else 1.0)
    if rng.random() < 0.15:
        # The target has come much nearer, or gone far away.
        coarseness = coarsest ** rng.random(len(views))
    coarseness = coarseness.clip(min(pixel, coarsest))
    return [degrade(view, each * rng.lognormal(0, 0.25), rng) for view, each in zip(views, coarseness, strict=True)]


def switched(views: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
    """Two views, between which the camera's mode or its link has changed."""
    views, which = list(views), int(rng.random() < 0.75)
    view, size = views[which], views[which].shape[1::-1]
    coarse = cv2.resize(view, None, fx=(zoom := rng.uniform(0.3, 1)), fy=zoom, interpolation=cv2.INTER_AREA)
    match rng.choice(["polarity", "grey", "dark", "noise", "compression"], p=[0.3, 0.15, 0.15, 0.15, 0.25]):
        case "polarity":
            views = [_grey(each) for each in views]
            views[which] = cv2.bitwise_not(views[which])
        case "grey":
            views[which] = _grey(view)
        case "dark":
            views[which] = cv2.convertScaleAbs(view, alpha=rng.uniform(0.22, 0.55))
        case "noise":
            noise = np.asarray(rng.normal(0, rng.uniform(8, 26), coarse.shape), np.float32)
            views[which] = cv2.add(view, cv2.resize(noise, size), dtype=cv2.CV_8U)
        case _:
            views[which] = cv2.resize(_compressed(coarse, int(rng.integers(5, 22))), size)
    return views


def _grey(image: np.ndarray) -> np.ndarray:
    return cv2.cvtColor(cv2.cvtColor(image, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)


def _compressed(image: np.ndarray, quality: int) -> np.ndarray:
    packed = cv2.imencode(".jpg", image, (cv2.IMWRITE_JPEG_QUALITY, quality))[1]
    return np.asarray(cv2.imdecode(packed, cv2.IMREAD_COLOR))


def palette(rng: np.random.Generator) -> np.ndarray:
    """A 3x4 colour map that both views of a pair share: another camera, or other paint."""
    saturation = 0 if rng.random() < 0.08 else rng.uniform(0.5, 1.3)
    mix = saturation * np.eye(3) + (1 - saturation) / 3
    if rng.random() < 0.25:
        mix = mix[rng.permutation(3)]
    contrast = rng.uniform(0.45, 1) if rng.random() < 0.3 else 1
    return np.column_stack([contrast * mix, np.full(3, (1 - contrast) * rng.uniform(20, 170))])


def relight(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    gain = np.exp(rng.normal(0, 0.12) + rng.normal(0, 0.025, 3))
    if rng.random() < 0.07:
        gain *= rng.uniform(0.4, 0.8)
    curve = 255 * gain * LEVELS ** np.exp(rng.normal(0, 0.13))
    image = cv2.LUT(image, curve.clip(0, 255).astype(np.uint8)[None])
    if rng.random() < 0.15:
        shade = np.where(rng.random((5, 5)) < 0.4, rng.uniform(90, 200), 255).astype(np.uint8)
        shades = cv2.resize(cv2.cvtColor(shade, cv2.COLOR_GRAY2BGR), image.shape[1::-1])
        image = cv2.multiply(image, shades, scale=1 / 255)
    return image


def degrade(image: np.ndarray, coarseness: float, rng: np.random.Generator) -> np.ndarray:
    """Blur and compress, and keep one pixel in `coarseness` along each side, as for a distant target."""
    size = image.shape[1::-1]
    if rng.random() < 0.12:
        length = int(rng.integers(2, 7))
        streak = np.zeros((2 * length + 1,) * 2, np.float32)
        end = np.round(length * np.sin(rng.uniform(0, np.pi) + np.array([0, np.pi / 2]))).astype(int)
        cv2.line(streak, (length - end).tolist(), (length + end).tolist(), (1,))
        image = cv2.filter2D(image, -1, streak / streak.sum())
    if coarseness > 1.2:
        image = cv2.blur(image, (2 * int(coarseness / 2) + 1,) * 2)
        image = cv2.resize(image, [round(side / coarseness) for side in size])
    if rng.random() < 0.3:
        image = _compressed(image, int(rng.integers(35, 90)))
    return cv2.resize(image, size)
