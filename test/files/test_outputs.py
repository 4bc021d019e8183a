from pathlib import Path

import pytest

from siamfcpp_ros import UserError
from siamfcpp_ros.files.outputs import check_outputs


@pytest.fixture(autouse=True)
def folders(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("all/data/deep").mkdir(parents=True)
    for name in ("all/data/deep/a.txt", "far.txt", "old.txt"):
        Path(name).write_text(name)
    Path("all/data/near.txt").symlink_to(tmp_path / "far.txt")
    Path("all/data/loop").symlink_to(".")
    Path("all/data/broken").symlink_to("nowhere")
    Path("soft.txt").symlink_to("all/data/deep/a.txt")
    Path("hard.txt").hardlink_to("all/data/deep/a.txt")
    Path("alias").symlink_to("all/data")


@pytest.mark.parametrize(
    "output",
    ["all/data", "all", "all/data/deep/a.txt", "soft.txt", "hard.txt", "alias/deep/a.txt", "far.txt", "new/../far.txt"],
)
def test_no_path_leads_to_replacing_an_input(output):
    with pytest.raises(UserError, match="which is an input"):
        check_outputs([output], ["all/data", None], overwrite=True)


def test_other_outputs_are_replaced_only_when_asked():
    check_outputs(["old.txt", "all/data/new.txt", None], ["all/data", "missing"], overwrite=True)
    with pytest.raises(UserError, match="exists already"):
        check_outputs(["old.txt"], ["all/data"], overwrite=False)


def test_two_outputs_may_not_share_a_file():
    with pytest.raises(UserError, match="a file of its own"):
        check_outputs(["alias/new.txt", "all/data/new.txt"], [])
