import os
import re

from engines_support import siamfcpp


def test_the_report_has_the_power_mode_and_carries_on_past_an_engine_that_crashes(tmp_path, monkeypatch):
    (tmp_path / "nvpmodel").write_text("#!/bin/sh\necho 'NV Power Mode: 15W'; echo 2")
    (tmp_path / "nvpmodel").chmod(0o755)
    (tmp_path / "torch.py").write_text("import ctypes, os; os.write(2, b'last words\\n'); ctypes.string_at(0)")
    for name in ("PATH", "PYTHONPATH"):
        monkeypatch.setenv(name, str(tmp_path), prepend=os.pathsep)
    monkeypatch.setattr("siamfcpp_ros.engines.selection.has_nvidia_driver", lambda: False)
    monkeypatch.setattr("siamfcpp_ros.cli.commands.doctor.ENGINES", ["tensorrt", "torch", "onnxruntime"])
    result = siamfcpp("doctor", "--model", "fast", "--report", tmp_path / "report.txt")
    assert result.exit_code == 1 and "these checks failed: torch" in result.output
    machine, absent, crashed, working = (tmp_path / "report.txt").read_text().split("\n== ")
    assert "power mode NV Power Mode: 15W; 2" in machine and "onnxruntime 1." in machine
    assert "no NVIDIA driver" in absent
    assert "last words" in crashed and "FAILED: it crashed (Segmentation fault)" in crashed
    assert "differ from the reference by" in working and "p99" in working and "verdict    ok" in working
    assert float(re.search(r"mean IoU (\S+)", working)[1]) > 0.6


def test_the_report_replaces_a_file_only_when_told_to(tmp_path, monkeypatch):
    monkeypatch.setattr("siamfcpp_ros.cli.commands.doctor.ENGINES", [])
    (notes := tmp_path / "notes.txt").write_text("mine")
    refused = siamfcpp("doctor", "--report", notes)
    assert refused.exit_code == 1 and "--overwrite" in refused.output and notes.read_text() == "mine"
    assert siamfcpp("doctor", "--report", notes, "--overwrite").exit_code == 0 and "machine" in notes.read_text()
