"""The archives that the GOT-10k and TrackingNet servers take."""

import zipfile
from pathlib import Path

import numpy as np

from siamfcpp_ros.datasets.boxfiles import read_results
from siamfcpp_ros.datasets.sequence import ClipSet
from siamfcpp_ros.evaluation.metrics import held
from siamfcpp_ros.evaluation.run_manifest import SUBMISSION
from siamfcpp_ros.files.atomic import replacing


def write_submission(dataset: ClipSet, folder: Path) -> None:
    """Neither server has a way to say "absent", so the last box stands in while the target is lost."""
    with replacing(folder / SUBMISSION) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED) as archive:
        for clip in dataset:
            results, got = read_results(folder / f"{clip.name}.txt"), dataset.submission == "GOT-10k"
            with archive.open(f"{clip.name}/{clip.name}_001.txt" if got else f"{clip.name}.txt", "w") as file:
                np.savetxt(file, held(results.boxes), "%.3f", ",")
            if got and results.seconds is not None:
                with archive.open(f"{clip.name}/{clip.name}_time.txt", "w") as file:
                    np.savetxt(file, results.seconds, "%.6f")
