"""The TensorRT engine's own code, run against the strict stand-in."""

import dataclasses
import functools
import gc
import logging
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

real = pytest.importorskip("cuda.bindings.driver", reason="needs cuda-bindings")

import gpu_stand_in  # noqa: E402
from engines_support import exported, light, siamfcpp, two_kernels  # noqa: E402, F401

from siamfcpp_ros.engines import gpu, half, selection, tensor_rt  # noqa: E402
from siamfcpp_ros.engines.agreement import deviation_of  # noqa: E402
from siamfcpp_ros.engines.cache import cache_folder  # noqa: E402
from siamfcpp_ros.engines.selection import open_engine  # noqa: E402
from siamfcpp_ros.errors import UserError  # noqa: E402
from siamfcpp_ros.model.tracker_model import save_model  # noqa: E402
from siamfcpp_ros.synthetic import Footage  # noqa: E402
from siamfcpp_ros.tracking.click import ClickToBox  # noqa: E402
from siamfcpp_ros.tracking.tracker import Tracker  # noqa: E402

CONVERTED = {}


@pytest.fixture
def driver(monkeypatch, tmp_path):
    def converted_once(model, graph, convert=half.half_graph):
        key = model.checksums[f"{graph}.onnx"], model.checksums.get("tensors.bin")
        return CONVERTED.get(key) or CONVERTED.setdefault(key, convert(model, graph))

    driver = gpu_stand_in.Driver()
    monkeypatch.setattr(gpu, "driver", driver)
    monkeypatch.setattr(half, "half_graph", converted_once)
    monkeypatch.setattr(selection, "has_nvidia_driver", lambda: True)
    monkeypatch.setitem(sys.modules, "tensorrt_rtx", None)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    yield driver
    gc.collect()
    assert (driver.live, driver.retained, driver.contexts()) == ({}, 0, []), "something was not released"


@pytest.fixture
def install(driver, monkeypatch):
    def install(version, module="tensorrt"):
        monkeypatch.setitem(sys.modules, module, gpu_stand_in.tensorrt(driver, version))
        return sys.modules[module]

    return install


@pytest.fixture
def trt(install):
    return install("10.3.0")


@pytest.mark.parametrize(
    ("name", "module", "version"),
    [("tensorrt", "tensorrt", "10.3.0"), ("tensorrt", "tensorrt", "11.0.0"), ("tensorrt-rtx", "tensorrt_rtx", "1.7.1")],
)
def test_auto_takes_tensorrt_and_it_tracks(name, module, version, install, light, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    install(version, module)
    with caplog.at_level(logging.INFO, "siamfcpp_ros"):
        tracker = Tracker(light.folder)
    assert f"engine: {name} (FP16, Stand-in GPU)" in caplog.text
    footage = Footage(length=6)
    tracker.init(footage.picture(0), footage.box(0))
    for index in range(1, 6):
        assert tracker.update(footage.picture(index)).box.centre == pytest.approx(footage.box(index).centre, abs=10)


def test_a_frame_is_one_upload_one_launch_and_one_small_download(driver, trt, light):
    engine, reference = open_engine(light, "tensorrt"), light.reference()
    kernels, passes = two_kernels(engine, reference), trt.passes
    driver.counts.clear()
    for index in range(4):
        engine.search(reference.search, kernels[index % 2])
    assert driver.counts.pop("download bytes") == 4 * reference.cells.nbytes
    del driver.counts["upload bytes"]
    each_frame = "cuCtxPushCurrent cuGraphLaunch upload download cuEventRecord cuEventSynchronize cuCtxPopCurrent"
    assert driver.counts == dict.fromkeys(each_frame.split(), 4)
    assert trt.passes == passes


def test_alternating_kernels_on_another_thread(trt, light):
    engine, plain, reference = open_engine(light, "tensorrt"), open_engine(light, "onnxruntime"), light.reference()
    with ThreadPoolExecutor(1) as thread:
        kernels = thread.submit(two_kernels, engine, reference).result()
        scores = [thread.submit(engine.search, reference.search, kernels[i % 2]).result()[0].copy() for i in range(4)]
        thread.submit(engine.close).result()
    expected = [plain.search(reference.search, kernel)[0].copy() for kernel in two_kernels(plain, reference)]
    assert np.abs(scores[0] - scores[1]).max() > 0.02
    np.testing.assert_allclose(scores, expected * 2, atol=0.01)


def test_close_ends_tensorrt_objects_in_order_and_within_the_context(trt, light):
    engine, reference = open_engine(light, "tensorrt"), light.reference()
    engine.close()
    engine.close()
    assert trt.deaths == [("Context", True), ("CudaEngine", True), ("Runtime", True)] * 3
    with pytest.raises(RuntimeError, match="closed"):
        engine.embed(reference.template)


def test_it_runs_without_a_graph_if_capture_fails(driver, trt, light, caplog):
    trt.can_capture = False
    assert open_engine(light, "tensorrt").name == "tensorrt"
    assert "no CUDA graph" in caplog.text
    assert driver.counts["cuGraphLaunch"] == 0


def test_a_failed_launch_raises_and_the_next_frame_works(driver, trt, light):
    engine, reference = open_engine(light, "tensorrt"), light.reference()
    driver.failing["cuGraphLaunch"] = real.CUresult.CUDA_ERROR_LAUNCH_FAILED
    with pytest.raises(RuntimeError, match="cuGraphLaunch failed with CUDA_ERROR_LAUNCH_FAILED"):
        engine.embed(reference.template)
    driver.failing.clear()
    assert deviation_of(engine).score < 0.01


def test_each_search_size_is_verified(trt, light, tmp_path):
    reference = light.reference()
    reference.narrow_cells[0] += 0.1
    model = save_model(tmp_path / "off", light.spec, light.files() | {"reference.npz": reference.content()})
    with pytest.raises(UserError, match="differs from the model's reference"):
        open_engine(model, "tensorrt")


def test_the_click_model_runs_on_it_too(trt):
    footage = Footage()
    click = footage.picture(0), *footage.box(0).centre
    assert ClickToBox(engine="tensorrt").box(*click) == pytest.approx(ClickToBox().box(*click), abs=0.5)
    assert trt.builds == 1


def cannot_initialise(logger):
    raise TypeError("pybind11::init(): factory function returned nullptr")


FAULTS = {
    "no NVIDIA GPU is visible": lambda driver, trt: setattr(driver, "devices", 0),
    "CUDA_ERROR_NO_DEVICE": lambda driver, trt: driver.failing.update(cuInit=real.CUresult.CUDA_ERROR_NO_DEVICE),
    "cuMemAlloc failed": lambda driver, trt: driver.failing.update(cuMemAlloc=real.CUresult.CUDA_ERROR_OUT_OF_MEMORY),
    "cuEventCreate failed": lambda driver, trt: driver.failing.update(cuEventCreate=real.CUresult.CUDA_ERROR_UNKNOWN),
    "8.6.1 is too old": lambda driver, trt: setattr(trt, "__version__", "8.6.1"),
    "TypeError: pybind11::init": lambda driver, trt: setattr(trt, "Builder", cannot_initialise),
    "could not build": lambda driver, trt: setattr(trt, "can_build", False),
    "differs from the model's reference": lambda driver, trt: setattr(trt, "error", 0.3),
    "by nan in score": lambda driver, trt: setattr(trt, "error", np.nan),
}


@pytest.mark.parametrize("message", FAULTS)
def test_a_fault_is_an_error_if_asked_for_and_a_warning_under_auto(message, driver, trt, light, caplog):
    FAULTS[message](driver, trt)
    with pytest.raises(UserError, match=f"engine tensorrt cannot be used: .*{message}"):
        open_engine(light, "tensorrt")
    engine = open_engine(light)
    assert engine.name == "onnxruntime" and message in engine.warning and message in caplog.text


def test_a_jetpack_without_the_dla_compiler_is_told_what_to_install(driver, light, tmp_path, monkeypatch):
    (tmp_path / "tensorrt.py").write_text("raise ImportError('libnvdla_compiler.so: cannot open shared object file')")
    monkeypatch.syspath_prepend(tmp_path)
    assert "sudo apt install nvidia-l4t-dla-compiler" in open_engine(light).warning


def test_the_cache_is_keyed_on_graphs_version_gpu_and_options(driver, trt, light, exported, tmp_path, monkeypatch):
    def builds(model=light):
        before = trt.builds
        open_engine(model, "tensorrt").close()
        return trt.builds - before

    assert [builds(), builds()] == [3, 0]
    retuned = dataclasses.replace(light.spec, settings={"penalty_k": 0.5})
    assert builds(save_model(tmp_path / "retuned", retuned, light.files())) == 0
    for change in (
        functools.partial(setattr, trt, "__version__", "10.4.0"),
        functools.partial(setattr, driver, "gpu_name", b"Another GPU"),
        functools.partial(setattr, driver, "multiprocessors", 16),
        functools.partial(monkeypatch.setitem, tensor_rt.OPTIONS, "workspace_bytes", 1 << 20),
    ):
        change()
        assert builds() == 3
    assert builds(exported("alexnet")) == 2


def test_a_plan_that_tensorrt_refuses_is_rebuilt(trt, light):
    open_engine(light, "tensorrt").close()
    trt.header = b"another:"
    for _ in range(2):
        open_engine(light, "tensorrt").close()
    assert trt.builds == 6
    assert len(list(cache_folder().glob("*.plan"))) == 3


def test_doctor_passes_a_good_tensorrt_and_does_not_hide_a_bad_one(trt, light, monkeypatch):
    monkeypatch.setattr("siamfcpp_ros.evaluation.checkup.MOST_RUNS", 8)
    good = siamfcpp("doctor", "--model", light.folder)
    assert good.exit_code == 0 and "tensorrt (FP16, Stand-in GPU)" in good.output
    trt.error = 0.3
    bad = siamfcpp("doctor", "--model", light.folder)
    assert bad.exit_code == 1 and "differs from the model's reference" in bad.output


def test_bench_puts_eager_torch_beside_tensorrt(trt, light, monkeypatch):
    monkeypatch.setattr("siamfcpp_ros.engines.pytorch.GPU", "cpu")
    monkeypatch.setattr("torch.cuda.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.get_device_name", lambda: "Stand-in GPU")
    result = siamfcpp("bench", "--model", light.folder, "--engine", "tensorrt", "--frames", 10)
    assert any(line.startswith("eager torch ") and "times as fast" in line for line in result.stdout.splitlines())
