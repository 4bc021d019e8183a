"""The few CUDA driver calls that an engine needs, through cuda-bindings."""

import contextlib
import ctypes
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from cuda.bindings import driver

from siamfcpp_ros.errors import UserError

# Jetson Orins all have one name and compute capability, and differ in their multiprocessors.
TRAITS = "COMPUTE_CAPABILITY_MAJOR", "COMPUTE_CAPABILITY_MINOR", "MULTIPROCESSOR_COUNT"


def _release(device: Any, context: Any, owned: contextlib.ExitStack) -> None:
    # After a fault every call fails, and there is nobody left to tell.
    driver.cuCtxPushCurrent(context)
    owned.close()
    driver.cuCtxPopCurrent()
    driver.cuDevicePrimaryCtxRelease(device)


def call(name: str, *arguments: Any) -> Any:
    """The driver function's result, if it has one."""
    status, *results = getattr(driver, name)(*arguments)
    if status != driver.CUresult.CUDA_SUCCESS:
        raise RuntimeError(f"{name} failed with {status.name}")
    return results[0] if results else None


class Gpu:
    """The first visible GPU, with one stream. All but `close` must be called within `current()`."""

    def __init__(self) -> None:
        try:
            call("cuInit", 0)
            count = call("cuDeviceGetCount")
        except RuntimeError as error:  # which is also how cuda-bindings reports a missing driver
            raise UserError(f"no usable NVIDIA GPU ({error})") from error
        if count == 0:
            raise UserError("no NVIDIA GPU is visible")
        device = call("cuDeviceGet", 0)
        self.name = call("cuDeviceGetName", 256, device).split(b"\0")[0].decode()
        names = (getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{each}") for each in TRAITS)
        self.traits = [call("cuDeviceGetAttribute", each, device) for each in names]
        self.owned = contextlib.ExitStack()  # released by `close`, last first
        # The primary context is the one that TensorRT and torch use.
        self._context = call("cuDevicePrimaryCtxRetain", device)
        self.close = weakref.finalize(self, _release, device, self._context, self.owned)
        self.close.atexit = False
        try:
            with self.current():
                flags = driver.CUstream_flags.CU_STREAM_NON_BLOCKING
                self.stream = self._own(call("cuStreamCreate", int(flags)), "cuStreamDestroy")
                # Waiting on a stream spins a core. Waiting on this event sleeps.
                flags = driver.CUevent_flags.CU_EVENT_BLOCKING_SYNC | driver.CUevent_flags.CU_EVENT_DISABLE_TIMING
                self._done = self._own(call("cuEventCreate", int(flags)), "cuEventDestroy")
        except RuntimeError:
            self.close()
            raise

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """CUDA keeps the current context for each thread, and any thread may be the caller."""
        call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            driver.cuCtxPopCurrent()

    def allocate(self, size: int) -> tuple[np.ndarray, int]:
        """Pinned host bytes, and the address of as many on the GPU."""
        host = self._own(call("cuMemHostAlloc", size, 0), "cuMemFreeHost")
        address = self._own(call("cuMemAlloc", size), "cuMemFree")
        return np.ctypeslib.as_array((ctypes.c_uint8 * size).from_address(int(host))), int(address)

    def wait(self) -> None:
        call("cuEventRecord", self._done, self.stream)
        call("cuEventSynchronize", self._done)

    def capture(self, enqueue: Callable[[], None]) -> Callable[[], None]:
        """A function that puts on the stream, in one launch, all that `enqueue` does."""
        # Other threads stay free to use CUDA meanwhile.
        call("cuStreamBeginCapture", self.stream, driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_THREAD_LOCAL)
        try:
            enqueue()
        finally:
            graph = self._own(call("cuStreamEndCapture", self.stream), "cuGraphDestroy")
        executable = self._own(call("cuGraphInstantiate", graph, 0), "cuGraphExecDestroy")
        return lambda: call("cuGraphLaunch", executable, self.stream)

    def _own(self, handle: Any, release: str) -> Any:
        self.owned.callback(getattr(driver, release), handle)
        return handle
