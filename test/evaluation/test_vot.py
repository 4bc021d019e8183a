import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from benchmark_support import write, write_footage, write_rows

from siamfcpp_ros import Box, Estimate, State, Tracker
from siamfcpp_ros.evaluation.metrics import overlaps
from siamfcpp_ros.evaluation.vot import VotRun

ROOT = Path(__file__).parents[2]
IMAGE = np.zeros((60, 80, 3), np.uint8)
STACK = """
title: Generated
experiments:
  supervised:
    type: supervised
    repetitions: 1
    skip_initialize: 5
    analyses:
      - {type: supervised_average_ar, sensitivity: 30}
      - {type: supervised_eao_score, low: 5, high: 25}
  multistart:
    type: multistart
    analyses:
      - {type: multistart_average_ar}
      - {type: multistart_eao_score, low: 5, high: 25}
  longterm:
    type: unsupervised
    repetitions: 1
    analyses:
      - {type: average_tpr}
"""
# The toolkit asks the internet for its newest version before every action.
OFFLINE_TOOLKIT = "from vot.utilities import cli; cli.check_updates = lambda: (False, None); cli.main()"


def test_a_lost_target_is_its_last_box_at_no_confidence(monkeypatch):
    tracker, stamps = Tracker(), []
    script = iter([Estimate(State.TRACKING, Box(11, 12, 20, 20), 0.8), Estimate(State.LOST, confidence=0.3)])
    monkeypatch.setattr(tracker, "update", lambda _, stamp: stamps.append(stamp) or next(script))
    run = VotRun(tracker, 10, IMAGE, (10, 10, 20, 20))
    run.update(IMAGE)
    assert (run.box, run.confidence) == ((11, 12, 20, 20), 0.8)
    run.update(IMAGE)
    assert (run.box, run.confidence, stamps) == ((11, 12, 20, 20), 0, [0.1, 0.2])


def test_a_refused_start_does_not_follow_the_previous_target():
    tracker = Tracker()
    VotRun(tracker, 30, IMAGE, (10, 10, 20, 20))
    run = VotRun(tracker, 30, IMAGE, (500, 10, 20, 20))
    run.update(IMAGE)
    assert (run.box, run.confidence) == ((500, 10, 20, 20), 0)


def test_a_trax_client_starts_follows_and_restarts(tmp_path):
    trax = pytest.importorskip("trax")
    from trax.client import Client

    truth = write_footage(tmp_path)
    command = [sys.executable, "-m", "siamfcpp_ros", "trax"]
    with subprocess.Popen(command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            client = Client((process.stdin.fileno(), process.stdout.fileno()), log=lambda _: None)
            images = [{"color": trax.FileImage.create(str(tmp_path / f"{n}.jpg"))} for n in range(1, 7)]
            x, y, width, height = truth[3].round().astype(int).tolist()
            mask = trax.Mask.create(np.ones((height, width), np.uint8), x=x, y=y)
            for start, target in ((0, trax.Rectangle.create(*truth[0])), (3, mask)):
                client.initialize(images[start], [(target, {})], {})
                for index in (start + 1, start + 2):
                    [(region, properties)], _ = client.frame(images[index], {}, [])
                    assert overlaps(np.array([region.bounds()]), truth[[index]]) > 0.5
                    assert 0 < float(properties["confidence"]) <= 1
            client.quit()
            assert process.wait(60) == 0
        finally:
            process.kill()


@pytest.mark.skipif("VOT_PYTHON" not in os.environ, reason="needs VOT_PYTHON, a Python that has vot-toolkit 0.7")
@pytest.mark.timeout(900)
def test_the_vot_toolkit_measures_accuracy_robustness_and_eao(tmp_path):
    sequence = tmp_path / "sequences" / "road"
    x, y, width, height = write_footage(sequence / "color", "{:08}.jpg", 30).T
    write_rows(sequence / "groundtruth.txt", np.transpose([x, y, x + width, y, x + width, y + height, x, y + height]))
    write_rows(sequence / "anchor.value", [[1]] + [[0]] * 28 + [[-1]])
    write(sequence / "sequence", "channels.color=color/%08d.jpg\nformat=default\nfps=30\nname=road\n")
    write(sequence.parent / "list.txt", "road\n")
    write(tmp_path / "stack.yaml", STACK)
    write(tmp_path / "config.yaml", "registry:\n- ./trackers.ini\nstack: stack.yaml\n")
    write(
        tmp_path / "trackers.ini",
        f"[siamfcpp]\nprotocol = trax\ncommand = {sys.executable} -m siamfcpp_ros trax\nenv_PYTHONPATH = {ROOT}\n",
    )
    for action in (["evaluate"], ["analysis", "--format", "json", "--name", "scores"]):
        subprocess.run([os.environ["VOT_PYTHON"], "-c", OFFLINE_TOOLKIT, *action, "siamfcpp"], cwd=tmp_path, check=True)
    [file] = tmp_path.glob("analysis/**/*.json")
    results = {name: each["results"] for name, each in json.loads(file.read_text())["results"].items()}
    for experiment, unbroken in (("supervised", 0), ("multistart", 1)):  # failures, and the share tracked
        [[accuracy, robustness, *_]], [[eao]] = results[experiment]
        assert accuracy > 0.5 and robustness == unbroken and eao > 0.5
    [[[_precision, _recall, f_score]]] = results["longterm"]
    assert f_score > 0.5
