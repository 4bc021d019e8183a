"""Where a process trains: its device and precision, and its place among the processes of torchrun."""

import contextlib
import os
from collections.abc import Iterator

import torch
from torch import distributed

CPU = torch.device("cpu")


def reduced_precision(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None


@contextlib.contextmanager
def training_device(threads: int | None = None) -> Iterator[torch.device]:
    """This process's device. Under torchrun, it joins the other processes."""
    if threads:
        torch.set_num_threads(threads)
    device = CPU
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.cuda.set_device(device)
    with contextlib.ExitStack() as stack:
        if distributed.is_torchelastic_launched():
            distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
            stack.callback(distributed.destroy_process_group)
        yield device


def agreed(progress: float, device: torch.device) -> float:
    """Clocks differ, and every process must change stage and stop at the same step."""
    shared = torch.tensor(progress, dtype=torch.float64, device=device)
    if distributed.is_initialized():
        distributed.broadcast(shared, src=0)
    return float(shared)
