"""The frames on one of a bag's topics, whether each is a picture of its own or a packet of video."""

from collections.abc import Iterator

import numpy as np

from siamfcpp_ros.bags.messages import frame_of, whole
from siamfcpp_ros.bags.storage import Bag, BagRecord
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.imaging.frame import Frame
from siamfcpp_ros.imaging.packets import PacketDecoder, message_codec

NO_FRAME = -1
LONGEST_REORDERING = 10**9  # nanoseconds; a stamp that goes back farther starts a new stream


class RecordedFootage:
    """One topic's frames, numbered from 0 in the order of recording, or for video in the order of display."""

    def __init__(self, bag: Bag, topic: str, rows: np.ndarray, video: bool, notes: list[str]) -> None:
        """`rows` has one for each frame's message. What is wrong with the frames is added to `notes` as it is met."""
        self._bag, self._topic, self.video, self._notes = bag, topic, video, notes
        self.images, self._numbers = rows.copy(), np.arange(len(rows))
        if video:
            stream = np.cumsum(np.diff(rows["stamp"], prepend=0) < -LONGEST_REORDERING)
            shown = np.lexsort((rows["stamp"], stream))
            self.images["stamp"], self._numbers = rows["stamp"][shown], shown.argsort()

    def frames(self, order: np.ndarray) -> Iterator[Frame | None]:
        """The frames with these numbers, or None for one that is missing or malformed.

        `order` may go back; a frame is held only while it is still to come.
        """
        uses = np.bincount(order[order != NO_FRAME], minlength=len(self.images))
        held: dict[int, Frame | BagRecord | None] = {}
        arriving, reached = self._decoded() if self.video else enumerate(self._records()), NO_FRAME
        for number in order:
            if number == NO_FRAME:
                yield None
                continue
            while number > reached:
                reached, content = next(arriving, (len(uses), None))
                if reached < len(uses) and uses[reached]:
                    held[reached] = content
            uses[number] -= 1
            yield self._opened(number, held.get(number) if uses[number] else held.pop(number, None))

    def _records(self) -> Iterator[BagRecord]:
        return self._bag.records(lambda topic: topic.name == self._topic)

    def _decoded(self) -> Iterator[tuple[int, Frame | BagRecord]]:
        """Every packet is decoded, since later pictures build on it. Those that give no picture are left out."""
        numbers = iter(self._numbers.tolist())
        decoder: PacketDecoder[int] | None = None

        def label() -> tuple[int, int]:
            number = next(numbers, len(self.images))
            return number, number

        for record in self._records():
            if (message := whole(record)) and (codec := message_codec(message)):
                if decoder is None or decoder.codec != codec:
                    yield from decoder.flush() if decoder else ()
                    decoder = PacketDecoder(codec)
                yield from decoder.decode(message.data, label)
            elif (number := label()[0]) < len(self.images) and message is not None:
                yield number, record
        yield from decoder.flush() if decoder else ()

    def _opened(self, number: int, content: Frame | BagRecord | None) -> Frame | None:
        if isinstance(content, Frame):
            return content
        if content is None and not self.video:
            raise UserError(f"{self._bag.path} changed while it was being read")
        try:
            if content is None:
                raise UserError("its packet is damaged, or comes before the first key frame")
            return frame_of(content)
        except UserError as error:
            if not any(note.startswith("malformed") for note in self._notes):
                self._notes.append(f"malformed frames were skipped, such as frame {number}: {error}")
            return None
