import pytest

from siamfcpp_ros.errors import UserError
from siamfcpp_ros.files.atomic import new_folder, replacing, write_atomically


def test_a_failed_write_leaves_the_old_content_and_nothing_else(tmp_path):
    path = tmp_path / "deep" / "boxes.txt"
    write_atomically(path, "größe\n")
    with pytest.raises(OSError, match="full"), replacing(path) as partial:
        partial.write_text("half")
        raise OSError("the disk is full")
    assert path.read_bytes() == "größe\n".encode()
    assert list(path.parent.iterdir()) == [path]


def test_a_link_keeps_pointing_at_the_new_content(tmp_path):
    (tmp_path / "link").symlink_to("file")
    write_atomically(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink() and (tmp_path / "file").read_bytes() == b"new"


def test_a_folder_appears_whole_or_not_at_all_and_replaces_nothing(tmp_path):
    folder = tmp_path / "model"
    with pytest.raises(KeyboardInterrupt), new_folder(folder) as partial:
        (partial / "first").touch()
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())
    folder.mkdir()
    with new_folder(folder) as partial:
        (partial / "first").touch()
    with pytest.raises(UserError, match="exists already"), new_folder(folder):
        pass
    assert [each.name for each in folder.iterdir()] == ["first"]
