"""torch on a GPU, for machines without TensorRT: FP16, with each pass captured as one CUDA graph."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from siamfcpp_ros.engines.base import Backend, LoadedGraph
from siamfcpp_ros.engines.half import half_graph
from siamfcpp_ros.engines.pytorch.program import TorchCall, translate
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.folder import ModelFolder, Signature

DEVICE = torch.device("cuda")
# No layer of these networks fills a GPU, so those that do not depend on each other run side by side.
STREAMS = 8
WARM_UP_PASSES = 2  # cuDNN times its kernels and cuBLAS takes its memory in the first, which cannot be captured


def cuda_device_name() -> str:
    if not torch.cuda.is_available():
        raise UserError(f"torch {torch.__version__} finds no CUDA GPU")
    return torch.cuda.get_device_name()


def schedule(steps: Sequence[TorchCall], streams: int) -> list[tuple[int, set[int]]]:
    """For each step, its stream and the earlier steps whose outputs it reads.

    A step takes a stream on which it depends on everything anyway, and otherwise the one that has been idle longest.
    """
    writers = {name: index for index, step in enumerate(steps) for name in step.outputs}
    ancestors: list[set[int]] = []
    tails, plan = [-1] * streams, []
    for index, step in enumerate(steps):
        parents = {writers[name] for name in step.inputs if name in writers}
        ancestors.append(parents.union(*(ancestors[each] for each in parents)))
        stream = tails.index(max((each for each in tails if each in ancestors[index]), default=min(tails)))
        tails[stream] = index
        plan.append((stream, parents))
    return plan


class CapturedGraph:
    """The uploads, the network and the download in one launch."""

    def __init__(self, content: bytes, signature: Signature, streams: Sequence[torch.cuda.Stream]) -> None:
        self._steps, self._constants = translate(content, DEVICE)
        self._signature, self._streams = signature, streams
        self._pinned = [torch.from_numpy(np.zeros(each.shape, each.dtype)).pin_memory() for each in signature]
        *self._inputs, self._output = (each.numpy() for each in self._pinned)
        self._done = torch.cuda.Event(blocking=True)  # waiting for it sleeps, where waiting for a stream spins a core
        self._graph = torch.cuda.CUDAGraph()
        with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            torch.cuda.synchronize()
            for _ in range(WARM_UP_PASSES):
                with torch.cuda.stream(streams[0]):
                    self._enqueue()
                    torch.cuda.synchronize()
            with torch.cuda.graph(self._graph, stream=streams[0], capture_error_mode="thread_local"):
                self._enqueue()

    def _enqueue(self) -> None:
        main, *others = self._streams
        # Every tensor is kept to the end, as the memory of a freed one could be reused while another stream reads it.
        values = dict(self._constants)
        for tensor, pinned in zip(self._signature[:-1], self._pinned, strict=False):
            values[tensor.name] = pinned.to(DEVICE, non_blocking=True)
        for stream in others:
            stream.wait_stream(main)
        plan = schedule(self._steps, len(self._streams))
        finished: list[Any] = []  # an event for each step
        for step, (number, parents) in zip(self._steps, plan, strict=True):
            stream = self._streams[number]
            for parent in parents:
                if plan[parent][0] != number:
                    stream.wait_event(finished[parent])
            with torch.cuda.stream(stream):
                step.run(values)
            finished.append(stream.record_event())
        for stream in others:
            main.wait_stream(stream)
        self._pinned[-1].copy_(values[self._signature[-1].name], non_blocking=True)

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        for array, value in zip(self._inputs, inputs, strict=True):
            np.copyto(array, value)
        self._graph.replay()
        self._done.record()
        self._done.synchronize()
        return self._output


class CudaGraphBackend(Backend):
    precision = "FP16"

    def __init__(self, model: ModelFolder, name: str, threads: int) -> None:
        super().__init__(model, name, threads)
        self.device = cuda_device_name()
        self._streams = [torch.cuda.Stream() for _ in range(STREAMS)]

    def load(self, graph: str) -> LoadedGraph:
        return CapturedGraph(half_graph(self.model, graph), self.model.graphs[graph], self._streams)
