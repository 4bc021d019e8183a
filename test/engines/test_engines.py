import logging
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from engines_support import TRAINED, copied, exported, light, siamfcpp, two_kernels  # noqa: F401

from siamfcpp_ros.engines import selection
from siamfcpp_ros.engines.agreement import LIMITS, deviation_of
from siamfcpp_ros.engines.base import Engine
from siamfcpp_ros.engines.selection import open_engine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.graphs import whole_graph
from siamfcpp_ros.model.session import open_session
from siamfcpp_ros.model.tracker_model import REFERENCE, SHIPPED, centre_crop, load_model, save_model
from siamfcpp_ros.network.architectures import ARCHITECTURES, build_network
from siamfcpp_ros.network.export import export_model, load_network
from siamfcpp_ros.network.quantize import _regroup_stem
from siamfcpp_ros.network.rewrite import Graph
from siamfcpp_ros.synthetic import Footage
from siamfcpp_ros.tracking.tracker import Tracker


@pytest.fixture(autouse=True)
def no_gpu(monkeypatch, tmp_path):
    monkeypatch.setattr(selection, "PCI_DEVICES", tmp_path)
    monkeypatch.setattr(selection, "has_nvidia_driver", lambda: False)
    monkeypatch.setattr("siamfcpp_ros.evaluation.checkup.MOST_RUNS", 8)


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_rewritten_graphs_match_torch_in_every_cell(architecture, exported):
    model = exported(architecture)
    fast, eager = open_engine(model, "onnxruntime"), open_engine(model, "torch")
    reference = model.reference()
    assert deviation_of(eager).within(LIMITS["FP32"])
    assert np.ptp(reference.cells[1]) > 0.01, "a constant output would prove nothing"
    # Noise up to the border shows a wrong padding.
    assert len(fast.search_sizes) == 1 + (model.spec.stride == 16)
    for size in fast.search_sizes:
        crop = np.random.default_rng(0).integers(60, 160, (size, size, 3), np.uint8)
        found, wanted = (engine.look(crop, engine.embed(reference.template)) for engine in (fast, eager))
        assert len(found) == 6 + 32 * architecture.endswith("-id")
        np.testing.assert_allclose(found[:2], wanted[:2], atol=1e-4)
        np.testing.assert_allclose(found[2:], wanted[2:], atol=0.01, rtol=1e-3)
    graph = onnx.load_from_string(whole_graph(model, "search")).graph
    assert {node.input[1] for node in graph.node if node.op_type == "Conv"} <= {each.name for each in graph.initializer}


@pytest.mark.parametrize("name", ["onnxruntime", "torch"])
def test_kernels_alternate_on_another_thread(name, light):
    engine, reference = open_engine(light, name), light.reference()
    with ThreadPoolExecutor(1) as thread:
        kernels = thread.submit(two_kernels, engine, reference).result()
        cells = [thread.submit(engine.search, reference.search, kernels[i % 2]).result().copy() for i in range(4)]
    np.testing.assert_array_equal(cells[:2], cells[2:])
    np.testing.assert_allclose(cells[0], reference.cells[:6], atol=0.01)
    assert np.abs(cells[0][0] - cells[1][0]).max() > 0.02


def test_a_narrow_crop_gives_the_same_box_and_another_size_is_refused(light):
    engine, reference = open_engine(light), light.reference()
    kernel, boxes = engine.embed(reference.template), []
    for size in engine.search_sizes:
        cells = engine.search(centre_crop(reference.search, size), kernel)
        assert cells.shape[1] == light.spec.cells_at(size) ** 2
        boxes.append(cells[2:6, cells[0].argmax()] - size // 2)
    assert engine.search_sizes == (light.spec.narrow_size, light.spec.search_size)
    np.testing.assert_allclose(*boxes, atol=5)
    with pytest.raises(ValueError, match="a search crop has shape"):
        engine.search(reference.search[1:], kernel)


def test_a_users_own_engine_searches_at_one_size(light):
    inner, sizes = open_engine(light), set()

    class Own(Engine):
        def embed(self, template):
            return inner.embed(template)

        def search(self, crop, kernel):
            sizes.add(len(crop))
            return inner.search(crop, kernel)

    tracker, footage = Tracker(engine=Own(light)), Footage()
    tracker.init(footage.picture(0), footage.box(0))
    for index in range(1, 10):
        assert tracker.update(footage.picture(index)).box.centre == pytest.approx(footage.box(index).centre, abs=10)
    assert sizes == {light.spec.search_size}


def test_idle_threads_do_not_spin(light):
    engine, reference = open_engine(light, "onnxruntime", threads=2), light.reference()
    kernel, idle = engine.embed(reference.template), []
    for _ in range(10):
        engine.search(reference.search, kernel)
        before = time.process_time()
        time.sleep(0.02)
        idle.append(time.process_time() - before)
    assert np.median(idle) < 0.001


def test_auto_says_which_and_why(light, caplog):
    with caplog.at_level(logging.INFO, "siamfcpp_ros"):
        open_engine(light)
    assert "onnxruntime (FP32, CPU, 1 thread), as this machine has no NVIDIA driver" in caplog.text


@pytest.mark.parametrize(("name", "cure"), [("auto", "--runtime nvidia"), ("onnxruntime", "Set it to auto")])
def test_the_cpu_is_a_warning_only_beside_an_nvidia_gpu(name, cure, light, tmp_path):
    (tmp_path / "0000:01:00.0").mkdir()
    (tmp_path / "0000:01:00.0/vendor").write_text("0x8086\n")
    assert not open_engine(light, name).warning
    (tmp_path / "0000:01:00.0/vendor").write_text("0x10de\n")
    assert cure in open_engine(light, name).warning


@pytest.mark.parametrize("name", selection.GPU_ENGINES)
def test_asking_for_a_missing_engine_is_an_error(name, light, monkeypatch):
    with pytest.raises(UserError, match=f"engine {name} cannot be used: this machine has no NVIDIA driver"):
        open_engine(light, name)
    monkeypatch.setattr(selection, "has_nvidia_driver", lambda: True)
    monkeypatch.setitem(sys.modules, selection.ENGINES[name].needs[0], None)
    with pytest.raises(UserError, match=f"{selection.ENGINES[name].needs[0]} is not installed"):
        open_engine(light, name)


def test_a_driver_that_cuda_bindings_cannot_load_is_reported(light, monkeypatch):
    pytest.importorskip("cuda.bindings.driver", reason="needs cuda-bindings")
    monkeypatch.undo()
    if selection.has_nvidia_driver():
        pytest.skip("needs a machine without an NVIDIA driver")
    from siamfcpp_ros.engines.tensor_rt import TensorRtBackend

    with pytest.raises(UserError, match="no usable NVIDIA GPU"):
        TensorRtBackend(light, "tensorrt", 1)


def test_flying_and_fp16_conversion_import_no_torch(light):
    code = (
        "import sys; from siamfcpp_ros.tracking.tracker import Tracker; from siamfcpp_ros.engines import half;"
        "half.half_graph(Tracker(sys.argv[1]).engine.model, 'narrow'); sys.exit('torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, light.folder], cwd=Path(__file__).parents[2], check=True)


def test_regrouping_the_first_layer_changes_only_the_padding_by_a_rounding(light):
    graph = Graph(whole_graph(light, "search"))
    _regroup_stem(graph)
    reference = light.reference()
    feed = {"search": reference.search[None], "kernel": open_engine(light).embed(reference.template)}
    cells = open_session(graph.content(), 1).run(None, feed)[0]
    np.testing.assert_allclose(cells[:2], reference.cells[:2], atol=0.01)


@pytest.mark.parametrize("architecture", TRAINED)
def test_an_int8_model_with_a_smaller_crop_follows_its_float_original(architecture, exported, tmp_path):
    network = load_network(exported(architecture))
    network.search_size = 191
    original = export_model(network, architecture, tmp_path / "float", {}, {})
    tracker, pairs = Tracker(original.folder, plain=True), []
    embed, look = tracker.engine.embed, tracker.engine.look
    tracker.engine.embed = lambda template: pairs.append([template]) or embed(template)
    tracker.engine.look = lambda crop, kernel: pairs[-1].append(crop) or look(crop, kernel)

    def step(tracker, index):
        footage = Footage(seed=index % 2)
        tracker.init(footage.picture(index), footage.box(index))
        return tracker.update(footage.picture(index + 2)).box

    boxes = [step(tracker, index) for index in range(0, 140, 7)]
    reference = original.reference()
    calibration = [*pairs[:12], (reference.template, reference.search)]
    quantized = Tracker(export_model(network, architecture, tmp_path / "int8", {}, {}, calibration).folder, plain=True)
    assert quantized.engine.precision == "INT8" and deviation_of(quantized.engine).within(LIMITS["INT8"])
    assert {"template.int8.onnx", "narrow.int8.onnx"} <= set(quantized.engine.model.checksums)
    assert np.abs(np.array([step(quantized, index) for index in range(84, 140, 7)]) - boxes[12:]).mean() < 1.5
    weights = onnx.load_from_string(whole_graph(quantized.engine.model, "search", int8=True)).graph.initializer
    peaks = [np.abs(onnx.numpy_helper.to_array(each)).max() for each in weights if each.data_type == each.INT8]
    assert max(peaks) == 64, "larger weights saturate on processors without VNNI"


def test_weights_that_diverged_are_not_exported(tmp_path):
    network = build_network("mobilenet")
    torch.nn.init.constant_(network.box_tower.out.weight, torch.nan)
    with pytest.raises(UserError, match="not finite"):
        export_model(network, "mobilenet", tmp_path / "model", {}, {})
    assert not (tmp_path / "model").exists()


@pytest.mark.parametrize("name", sorted(path.name for path in SHIPPED.iterdir() if (path / "search.onnx").exists()))
def test_doctor_passes_the_shipped_models(name):
    result = siamfcpp("doctor", "--model", name)
    assert result.exit_code == 0, result.output
    assert "p99" in result.output and "verdict    ok" in result.output


@pytest.mark.parametrize(("row", "error"), [(0, 0.01), (1, 0.01), (4, 0.5)])
def test_doctor_fails_on_other_outputs(row, error, light, tmp_path):
    reference = light.reference()
    reference.cells[row] += error
    save_model(tmp_path / "off", light.spec, light.files() | {REFERENCE: reference.content()})
    result = siamfcpp("doctor", "--model", tmp_path / "off")
    assert result.exit_code == 1 and "do not fly it" in result.output


def test_doctor_checks_files_that_the_engine_does_not_read(copied):
    (copied / "weights.safetensors").write_bytes(b"")
    assert open_engine(load_model(copied)).name == "onnxruntime"
    assert "weights.safetensors does not match" in siamfcpp("doctor", "--model", copied).output
