import dataclasses
import json
import math

import numpy as np
import pytest
from engines_support import copied, exported, light  # noqa: F401

from siamfcpp_ros.engines.agreement import LIMITS, deviation_of
from siamfcpp_ros.engines.half import half_graph
from siamfcpp_ros.engines.selection import open_engine
from siamfcpp_ros.errors import UserError
from siamfcpp_ros.model.graphs import whole_graph
from siamfcpp_ros.model.tracker_model import MANIFEST, REFERENCE, WEIGHTS, load_model, save_model
from siamfcpp_ros.tracking.tracker import Tracker

ABSENT = object()


def edit(folder, path, value):
    manifest = json.loads((folder / MANIFEST).read_text())
    *parents, last = path.split(".")
    table = manifest[parents[0]] if parents else manifest
    table[last] = value
    if value is ABSENT:
        del table[last]
    (folder / MANIFEST).write_text(json.dumps(manifest))


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("version", 4, "version 4, newer than 3"),
        *(("version", value, "version") for value in ("1", 1.5, 0, True, None, ABSENT)),
        ("format", "something else", "not a model"),
        ("spec", [], "Expected `object`.*spec"),
        ("spec.colour", 1, "unknown key 'colour'"),
        ("spec.stride", ABSENT, "missing required field `stride`"),
        ("spec.architecture", 7, "Expected `str`.*architecture"),
        *(("spec.search_size", value, "search_size`") for value in ("255", 255.0, 0, -255, 10**9, True, None)),
        ("spec.search_size", 191, "search has shape|cells has shape"),
        ("spec.template_size", 111, "template has shape"),
        ("spec.cells", 9, "cells has shape"),
        ("spec.stride", 64, "do not fit"),
        *(("spec.kernel_shape", value, "kernel_shape") for value in ("1,129,8,8", [1, 129], [1, 129, 8, -8])),
        ("spec.kernel_shape", [1, 129, 4, 16], "kernel has shape"),
        ("spec.settings", [], "Expected.*settings"),
        *(("spec.settings", {"penalty_k": k}, "Expected.*settings") for k in ("1", math.nan, math.inf, 10**400, True)),
        ("spec.settings", {"penalty_k": 50}, "penalty_k is 50"),
        ("spec.settings", {"speed": 1}, "unknown setting speed"),
        *(("spec.calibration", value, "Expected.*calibration") for value in (None, {"a": 1}, {"a": [1, "2"]})),
        *(("spec.box_channels", value, "box_channels") for value in (None, [64], [64, 32], [0, 999], [1.0, 2], ABSENT)),
        *(("spec.narrow_size", value, "narrow_size") for value in ("127", 0, 128, 255, 271)),
        ("spec.narrow_size", 111, "narrow graph, search has shape"),
        ("spec.identity_size", -1, "Expected.*identity_size"),
        ("spec.identity_size", 70, "cells has shape"),
        ("spec.provenance", "me", "Expected.*provenance"),
        *(("sha256", value, "Expected.*sha256") for value in (["ab"], {"search.onnx": 1}, {"../other": "00"})),
        ("sha256", {}, "does not match its checksum"),
    ],
)
def test_a_wrong_manifest_is_refused_by_name(path, value, message, copied):
    edit(copied, path, value)
    with pytest.raises(UserError, match=f"my_model.*({message})"):
        Tracker(copied, "onnxruntime")


def test_a_newer_model_is_called_newer_whatever_else_changed(copied):
    (copied / MANIFEST).write_text(json.dumps({"format": "siamfcpp_ros model", "version": 7, "layout": []}))
    with pytest.raises(UserError, match=r"my_model.*upgrade"):
        load_model(copied)


@pytest.mark.parametrize("content", [b"", b"{", b"[]", b"null", b"\xff\xfe\x00", b"[" * 100_000], ids=lambda c: c[:4])
def test_an_unreadable_manifest_is_refused_by_name(content, copied):
    (copied / MANIFEST).write_bytes(content)
    with pytest.raises(UserError, match="my_model"):
        load_model(copied)


@pytest.mark.parametrize(
    ("name", "engine"),
    [("search.onnx", "onnxruntime"), ("tensors.bin", "onnxruntime"), ("weights.safetensors", "torch")],
)
def test_a_file_that_is_cut_short_foreign_or_gone_is_refused_by_name(name, engine, light, copied, tmp_path):
    (copied / name).write_bytes(light.read(name)[:-1])
    with pytest.raises(UserError, match=f"my_model is damaged: {name} does not match"):
        Tracker(copied, engine)
    (copied / name).unlink()
    with pytest.raises(UserError, match=f"my_model is damaged: cannot read {name}"):
        Tracker(copied, engine)
    save_model(tmp_path / "foreign", light.spec, light.files() | {name: b"something else"})
    with pytest.raises(UserError, match=f"foreign.*({name}|template.onnx)"):
        Tracker(tmp_path / "foreign", engine)


def test_settings_may_be_edited_in_any_editor(copied):
    edit(copied, "spec.settings", {"penalty_k": 0.2})
    (copied / MANIFEST).write_text((copied / MANIFEST).read_text(), encoding="utf-8-sig")
    assert Tracker(copied, "onnxruntime").settings.penalty_k == 0.2


VERSION_1_SPEC = {
    "architecture": "googlenet",
    "template_size": 127,
    "search_size": 303,
    "stride": 8,
    "cells": 19,
    "kernel_shape": [1, 512, 5, 5],
    "settings": {"penalty_k": 0.07},
    "calibration": {},
    "provenance": {"origin": "siamfcpp import"},
}


def test_a_version_1_model_keeps_the_fingerprint_that_bags_recorded(tmp_path):
    manifest = {"format": "siamfcpp_ros model", "version": 1, "spec": VERSION_1_SPEC, "sha256": {"search.onnx": "ab"}}
    (tmp_path / MANIFEST).write_text(json.dumps(manifest))
    model = load_model(tmp_path)
    assert model.fingerprint == "7b2944d770ae57b4228df2c2930a8220fe656f6aab5757cc26b26579e9e23bbb"  # by release 0.3.0
    assert (model.spec.box_channels, model.spec.narrow_size) == ([256, 512], None)


def test_a_version_2_model_keeps_the_fingerprint_that_bags_recorded(tmp_path):
    added = {"box_channels": [0, 8], "narrow_size": 287, "identity_size": 32, "settings": {"a": 1, "b": 1.0}}
    manifest = {"format": "siamfcpp_ros model", "version": 2, "spec": VERSION_1_SPEC | added, "sha256": {"a": "ab"}}
    (tmp_path / MANIFEST).write_text(json.dumps(manifest))
    assert (
        load_model(tmp_path).fingerprint == "706e9b3acafae72aac88dcfc1baead285d07cc17d3f72e3bc5b068cb186c7d5c"
    )  # by release 0.4.0


@pytest.mark.parametrize("version", [1, 2])
def test_an_earlier_model_whose_graphs_hold_their_own_weights_runs(version, exported, tmp_path):
    new, folder = exported("mobilenet"), tmp_path / "old"
    graphs = {f"{graph}.onnx": whole_graph(new, graph) for graph in new.graphs if (version, graph) != (1, "narrow")}
    save_model(folder, new.spec, graphs | {name: new.read(name) for name in (WEIGHTS, REFERENCE)})
    edit(folder, "version", version)
    for name in ("box_channels", "narrow_size", "identity_size") if version == 1 else ():
        edit(folder, f"spec.{name}", ABSENT)
    engine = Tracker(folder).engine
    assert len(engine.search_sizes) == version
    assert deviation_of(engine).within(LIMITS["FP32"])
    assert half_graph(engine.model, "search") == half_graph(new, "search")


def test_the_graphs_share_one_copy_of_their_weights(light):
    stored = sum(len(content) for name, content in light.files().items() if name not in (WEIGHTS, REFERENCE))
    assert stored < 1.15 * len(whole_graph(light, "search"))


def test_a_folder_of_links_runs_as_colcon_installs_it(light, tmp_path):
    for file in light.folder.iterdir():
        (tmp_path / file.name).symlink_to(file)
    linked, template = load_model(tmp_path), light.reference().template
    np.testing.assert_array_equal(open_engine(linked).embed(template), open_engine(light).embed(template))
    assert whole_graph(linked, "search") == whole_graph(light, "search")


def test_numbers_that_are_not_finite_are_not_saved(light, tmp_path):
    with pytest.raises(UserError, match="calibration"):
        save_model(tmp_path / "new", dataclasses.replace(light.spec, calibration={"a": [np.float64("nan")]}), {})
    assert not (tmp_path / "new").exists()


def test_a_saved_model_opens_whole_and_replaces_nothing(light, tmp_path):
    spec = dataclasses.replace(light.spec, calibration={"confidence": [1.5, -2]})
    saved = save_model(tmp_path / "new", spec, light.files())
    assert load_model(tmp_path / "new") == saved and saved.fingerprint != light.fingerprint
    with pytest.raises(UserError, match="exists already"):
        save_model(tmp_path / "new", light.spec, {})
    assert load_model(tmp_path / "new").files() == light.files()
