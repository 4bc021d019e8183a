"""The engines that run the torch modules: eagerly in FP32 as the reference, or on a GPU in FP16 as one CUDA graph."""

import itertools

import numpy as np
import torch
from torch import Tensor, nn

from siamfcpp_ros.engines.base import Backend, LoadedGraph
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.folder import ModelFolder, Signature
from siamfcpp_ros.model.tracker_model import Model
from siamfcpp_ros.network.export import Graphs, load_network
from siamfcpp_ros.network.light import LightSiamFCpp

GPU = torch.device("cuda")
WARM_UP_PASSES = 3  # cuDNN times its kernels and cuBLAS takes its memory in these, which cannot be captured


class TorchBackend(Backend):
    def __init__(self, model: ModelFolder, name: str, threads: int, on_gpu: bool = False) -> None:
        """`on_gpu`, it is no listed engine, but the baseline that the GPU engines are timed against."""
        super().__init__(model, name, threads)
        if not isinstance(model, Model):
            raise UserError(f"{model.folder} holds no torch weights")
        if on_gpu:
            if not torch.cuda.is_available():
                raise UserError(f"torch {torch.__version__} finds no CUDA GPU")
            self.device = torch.cuda.get_device_name()
        torch.set_num_threads(threads)
        self._place = GPU if on_gpu else torch.device("cpu")
        self._network = load_network(model).to(self._place)
        self._module: nn.Module = Graphs(self._network)

    def load(self, graph: str) -> LoadedGraph:
        @torch.inference_mode()
        def run(*inputs: np.ndarray) -> np.ndarray:
            tensors = (torch.tensor(each, device=self._place) for each in inputs)
            return self._module(*tensors).contiguous().cpu().numpy()

        *inputs, output = self.model.graphs[graph]
        self.model.check_shapes(graph, {output.name: run(*(np.zeros(each.shape, each.dtype) for each in inputs)).shape})
        return run


class CudaGraphBackend(TorchBackend):
    precision = "FP16"

    def __init__(self, model: ModelFolder, name: str, threads: int) -> None:
        super().__init__(model, name, threads, on_gpu=True)
        fold_batch_norms(self._network)
        if isinstance(self._network, LightSiamFCpp):
            self._module = InHalf(self._module)
        else:  # the paper's unscaled correlation can overflow FP16
            self._network.add_module("basemodel", InHalf(self._network.basemodel))

    def load(self, graph: str) -> LoadedGraph:
        return CapturedGraph(self._module, self.model.graphs[graph])


def fold_batch_norms(network: nn.Module) -> None:
    """In every architecture, a batch norm is declared right after the convolution that feeds it."""
    for parent in list(network.modules()):
        for (conv_name, conv), (norm_name, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                parent.add_module(conv_name, nn.utils.fuse_conv_bn_eval(conv, norm))
                parent.add_module(norm_name, nn.Identity())


class InHalf(nn.Module):
    """Convolutions and matrix products in FP16. Colours and coordinates need more digits, and stay in FP32."""

    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module
        for each in module.modules():
            if isinstance(each, nn.Conv2d):
                each.half().to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, *inputs: Tensor) -> Tensor:
        with torch.autocast(inputs[0].device.type, torch.float16, cache_enabled=False):
            return self.module(*inputs).float()


class CapturedGraph:
    """The uploads, the network and the download in one launch."""

    def __init__(self, module: nn.Module, signature: Signature) -> None:
        self._module = module  # the graph holds only the addresses of its weights
        self._pinned = [torch.from_numpy(np.zeros(each.shape, each.dtype)).pin_memory() for each in signature]
        *self._inputs, self._output = (each.numpy() for each in self._pinned)
        self._done = torch.cuda.Event(blocking=True)  # waiting for it sleeps, where waiting for a stream spins a core
        self._graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
        torch.cuda.synchronize()
        # A capture in inference mode would make the process's later captures fail outside that mode.
        with torch.no_grad(), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            with torch.cuda.stream(stream):
                for _ in range(WARM_UP_PASSES):
                    self._enqueue()
            with torch.cuda.graph(self._graph, stream=stream, capture_error_mode="thread_local"):
                self._enqueue()

    def _enqueue(self) -> None:
        *inputs, output = self._pinned
        result = self._module(*(each.to(GPU, non_blocking=True) for each in inputs))
        output.copy_(result.contiguous(), non_blocking=True)

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        for array, value in zip(self._inputs, inputs, strict=True):
            np.copyto(array, value)
        self._graph.replay()
        self._done.record()
        self._done.synchronize()
        return self._output
