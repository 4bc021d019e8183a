"""Opens an ONNX graph on the CPU, for the engine and for the tools that measure a graph's values."""

from pathlib import Path

import onnxruntime


def open_session(graph: bytes | Path, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    # A companion computer has other work for its cores between frames.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # This pass would round values again and again where our INT8 graphs change over to floats.
    skipped = ["QDQPropagationTransformer"]
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"], disabled_optimizers=skipped)
