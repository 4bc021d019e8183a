"""A strict stand-in for the CUDA driver and TensorRT, which keeps their documented rules and computes on the CPU.

Work on a stream happens only when it is waited for, new memory holds rubbish, and a broken rule is an AssertionError.
Enums, handle types and signatures are those of the real cuda-bindings.
"""

import collections
import ctypes
import enum
import inspect
import itertools
import threading
import types
import weakref

import numpy as np
import onnxruntime
from cuda.bindings import driver as real

RUBBISH = 0xFF  # NaN as a float


class Driver:
    def __init__(self):
        self.devices, self.gpu_name, self.multiprocessors = 1, b"Stand-in GPU", 8
        self.failing = {}  # a function's name -> the status that it returns
        self.counts = collections.Counter()  # of calls, and of copies as they are carried out
        self.live = {}  # handle or address -> (kind, content)
        self.retained = 0
        self.captured = None
        self._started = False
        self._thread = threading.local()
        self._numbers = itertools.count(1)
        self._queue = []

    def __getattr__(self, name):
        genuine = getattr(real, name)
        if not name.startswith("cu"):
            return genuine
        body = object.__getattribute__(self, f"_{name}")

        def function(*arguments):
            inspect.signature(genuine).bind(*arguments)
            assert self._started or name == "cuInit", f"{name} before cuInit"
            if not name.startswith(("cuInit", "cuDevice", "cuCtxPush")):
                self.need_context()
            if self.captured is not None:
                assert name.endswith(("Async", "EndCapture")), f"{name} during a capture"
            self.counts[name] += 1
            if name in self.failing:
                return self.failing[name], None
            result = body(*arguments)
            return (real.CUresult.CUDA_SUCCESS,) + (() if result is None else (result,))

        return function

    def contexts(self):
        return self._thread.__dict__.setdefault("contexts", [])

    def need_context(self):
        assert self.contexts(), "no context is current on this thread"
        assert self.retained, "the context was released"

    def enqueue(self, stream, work):
        self._get(stream, "stream")
        (self._queue if self.captured is None else self.captured).append(work)

    def memory(self, kind, address, size):
        assert type(address) is int
        for start, (found, block) in self.live.items():
            if found == kind and start <= address and address + size <= start + len(block):
                return block[address - start : address - start + size]
        raise AssertionError(f"{size} bytes at {address:#x} are not {kind} memory")

    def _new(self, kind, content=None):
        handle = next(self._numbers) << 32
        self.live[handle] = kind, content
        return handle

    def _get(self, handle, kind):
        assert self.live.get(int(handle), [None])[0] == kind, f"{handle} is not a live {kind}"
        return self.live[int(handle)][1]

    def _end(self, handle, kind):
        self._get(handle, kind)
        del self.live[int(handle)]

    def _cuInit(self, flags):
        assert flags == 0
        self._started = True

    def _cuDeviceGetCount(self):
        return self.devices

    def _cuDeviceGet(self, ordinal):
        assert ordinal < self.devices
        return real.CUdevice(ordinal)

    def _cuDeviceGetName(self, length, device):
        return (self.gpu_name + b"\0").ljust(length, b"\xff")

    def _cuDeviceGetAttribute(self, attribute, device):
        return self.multiprocessors if attribute.name.endswith("MULTIPROCESSOR_COUNT") else 8

    def _cuDevicePrimaryCtxRetain(self, device):
        self.retained += 1
        return real.CUcontext(1)

    def _cuDevicePrimaryCtxRelease(self, device):
        assert self.retained > 0
        self.retained -= 1

    def _cuCtxPushCurrent(self, context):
        assert isinstance(context, real.CUcontext) and self.retained
        self.contexts().append(context)

    def _cuCtxPopCurrent(self):
        return self.contexts().pop()

    def _cuStreamCreate(self, flags):
        assert flags == real.CUstream_flags.CU_STREAM_NON_BLOCKING, "it would wait for others' default stream"
        return real.CUstream(self._new("stream"))

    def _cuEventCreate(self, flags):
        assert flags & real.CUevent_flags.CU_EVENT_BLOCKING_SYNC, "waiting for it would spin"
        return real.CUevent(self._new("event", []))

    def _cuEventRecord(self, event, stream):
        self._get(stream, "stream")
        self._get(event, "event").extend(self._queue)
        self._queue.clear()

    def _cuEventSynchronize(self, event):
        pending = self._get(event, "event")
        while pending:
            pending.pop(0)()

    def _cuMemHostAlloc(self, size, flags):
        block = np.full(size, RUBBISH, np.uint8)
        self.live[block.ctypes.data] = "pinned", block
        return block.ctypes.data

    def _cuMemAlloc(self, size):
        return real.CUdeviceptr(self._new("device", np.full(size, RUBBISH, np.uint8)))

    def _copy(self, what, stream, to, source, size):
        def work():
            self.counts[what] += 1
            self.counts[f"{what} bytes"] += size
            self.memory(*to, size)[:] = self.memory(*source, size)

        self.enqueue(stream, work)

    def _cuMemcpyHtoDAsync(self, device, host, size, stream):
        self._copy("upload", stream, ("device", device), ("pinned", host), size)

    def _cuMemcpyDtoHAsync(self, host, device, size, stream):
        self._copy("download", stream, ("pinned", host), ("device", device), size)

    def _cuStreamBeginCapture(self, stream, mode):
        self._get(stream, "stream")
        assert isinstance(mode, real.CUstreamCaptureMode)
        self.captured = []

    def _cuStreamEndCapture(self, stream):
        works, self.captured = self.captured, None
        assert works is not None
        return real.CUgraph(self._new("graph", works))

    def _cuGraphInstantiate(self, graph, flags):
        return real.CUgraphExec(self._new("executable", self._get(graph, "graph")))

    def _cuGraphLaunch(self, executable, stream):
        for work in self._get(executable, "executable"):
            self.enqueue(stream, work)

    def _cuStreamDestroy(self, stream):
        self._end(stream, "stream")

    def _cuEventDestroy(self, event):
        self._end(event, "event")

    def _cuMemFreeHost(self, address):
        self._end(address, "pinned")

    def _cuMemFree(self, address):
        self._end(address, "device")

    def _cuGraphDestroy(self, graph):
        self._end(graph, "graph")

    def _cuGraphExecDestroy(self, executable):
        self._end(executable, "executable")


def tensorrt(driver, version):
    """A module with only those calls that versions 10 and 11 share. A plan is the ONNX graph behind a header."""
    trt = types.ModuleType("tensorrt")
    trt.__version__, trt.__spec__ = version, types.SimpleNamespace(name="tensorrt")
    trt.builds, trt.passes, trt.deaths = 0, 0, []
    trt.header, trt.can_build, trt.can_capture, trt.error = b"plan:", True, True, 0.0
    flag = 1 if version.startswith("10.") else 0
    trt.NetworkDefinitionCreationFlag = enum.IntEnum("Flag", {"STRONGLY_TYPED": flag})
    trt.MemoryPoolType = enum.Enum("Pool", ["WORKSPACE"])

    def mortal(thing):
        weakref.finalize(thing, lambda name: trt.deaths.append((name, bool(driver.contexts()))), type(thing).__name__)
        return thing

    class Logger:
        WARNING = object()

        def __init__(self, severity):
            assert severity is self.WARNING

    class Config:
        def set_memory_pool_limit(self, pool, size):
            assert pool is trt.MemoryPoolType.WORKSPACE and type(size) is int

    class Builder:
        def __init__(self, logger):
            driver.need_context()
            assert isinstance(logger, Logger)

        def create_network(self, flags):
            assert flags == 1 << flag
            return types.SimpleNamespace(graph=None)

        def create_builder_config(self):
            return Config()

        def build_serialized_network(self, network, config):
            assert isinstance(config, Config)
            trt.builds += 1
            return memoryview(trt.header + network.graph) if trt.can_build else None

    class OnnxParser:
        def __init__(self, network, logger):
            self._network = network

        def parse(self, graph):
            self._network.graph = graph
            return True

    class Runtime:
        def __init__(self, logger):
            driver.need_context()
            mortal(self)

        def deserialize_cuda_engine(self, plan):
            return mortal(CudaEngine(plan[len(trt.header) :])) if plan.startswith(trt.header) else None

    class CudaEngine:
        def __init__(self, graph):
            options = onnxruntime.SessionOptions()
            options.intra_op_num_threads, options.log_severity_level = 1, 3
            self._session = onnxruntime.InferenceSession(graph, options)
            self._tensors = {each.name: each for each in (*self._session.get_inputs(), *self._session.get_outputs())}

        def get_tensor_shape(self, name):
            return self._tensors[name].shape

        def create_execution_context(self):
            return mortal(Context(self._session, self._tensors))

    class Context:
        def __init__(self, session, tensors):
            self._session, self._tensors, self._addresses, self._has_run = session, tensors, {}, False

        def set_tensor_address(self, name, address):
            assert name in self._tensors and type(address) is int and address % 256 == 0
            self._addresses[name] = address
            return True

        def execute_async_v3(self, stream):
            driver.need_context()
            assert type(stream) is int and set(self._addresses) == set(self._tensors)
            if driver.captured is not None:
                assert self._has_run, "captured before one plain run"
                if not trt.can_capture:
                    return False
            self._has_run = True
            trt.passes += 1
            session, tensors, addresses = self._session, self._tensors, dict(self._addresses)

            def view(name):
                kind = {"tensor(uint8)": ctypes.c_uint8, "tensor(float)": ctypes.c_float}[tensors[name].type]
                size = int(np.prod(tensors[name].shape)) * ctypes.sizeof(kind)
                return driver.memory("device", addresses[name], size).view(kind).reshape(tensors[name].shape)

            def work():
                (result,) = session.run(None, {each.name: view(each.name) for each in session.get_inputs()})
                view(session.get_outputs()[0].name)[:] = result + trt.error

            driver.enqueue(stream, work)
            return True

    trt.Logger, trt.Builder, trt.OnnxParser, trt.Runtime = Logger, Builder, OnnxParser, Runtime
    return trt
