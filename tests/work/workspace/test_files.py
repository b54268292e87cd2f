import pytest

from rhizod.work.workspace import files


@pytest.mark.parametrize("name", ["link/file", "link/new/file", "../outside/file", "{}/file"])
def test_no_name_leads_a_write_out_of_its_root(tmp_path, name):
    root, outside = tmp_path / "root", tmp_path / "outside"
    for each in (root, outside):
        each.mkdir()
    (root / "link").symlink_to(outside)
    (outside / "file").write_text("kept")
    with pytest.raises(OSError):
        files.write_inside(b"new", root, name.format(outside))
    files.delete_inside(root, name.format(outside))
    assert [(each.name, each.read_text()) for each in outside.iterdir()] == [("file", "kept")]
