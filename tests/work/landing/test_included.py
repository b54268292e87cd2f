"""Included files reach the gate as the person has them, and never lead back to theirs."""

from tests.work.landing.support import Shop, is_held, states


def test_an_included_file_goes_when_the_person_deletes_it(rhizo):
    files = {".gitignore": ".env\nprivate\n", ".worktreeinclude": "\ufeff# Secrets\r\n.env\r\n"}
    shop = Shop(rhizo, files, gate_command="test ! -e private && cat .env", gate_keep=[".env"])
    shop.write({".env": "KEY=hunter2", "private": ""})
    ann = shop.author("ann")
    assert states(ann, {"a": "1"}) == ["landed"]
    shop.write({".env": None})
    held = ann.land({"a": "2"})
    assert is_held(held) and ".env: No such file" in held["detail"]


def test_an_included_clone_is_copied_and_no_link_leads_back_to_the_checkout(rhizo):
    files = {".gitignore": "vendor\n", ".worktreeinclude": "vendor\n"}
    gate = "git -C vendor/kit log -1 -- a | grep -q Change && grep -q new vendor/link"
    shop = Shop(rhizo, files, gate_command=gate)
    shop.git("clone", Shop(rhizo, name="kit").path, "vendor/kit")
    (shop.path / "vendor/link").symlink_to(shop.path / "a")
    assert states(shop.author("ann"), {"a": "new"}, {"b": "1"}) == ["landed"] * 2


def test_a_link_in_place_of_an_included_files_folder_deletes_nothing_behind_it(rhizo):
    shop = Shop(rhizo, {".gitignore": "db\n", ".worktreeinclude": "db\n"}, gate_command="sh b")
    shop.write({"data/db": "rows"})
    ann = shop.author("ann")
    assert states(ann, {"b": f"rm -r data; ln -s {shop.path}/data"}, {"b": ":"}) == ["landed"] * 2
    assert shop.read("data/db") == "rows"


def test_a_linked_file_is_copied_so_that_setup_cannot_overwrite_the_original(rhizo):
    files = {".gitignore": "*.env\nprivate\n", ".worktreeinclude": "*.env\n"}
    setup, gate = (
        "echo scratch | tee -a far.env near.env",
        "grep -c . far.env near.env | grep -c :2",
    )
    shop = Shop(rhizo, files, worktree_setup=setup, gate_command=f"test $({gate}) = 2")
    shop.write({"private/near": "mine\n", "../far": "mine\n"})
    (shop.path / "far.env").symlink_to("../far")
    (shop.path / "near.env").symlink_to("private/near")
    rhizo("land", "check", cwd=shop.path)
    assert shop.read("far.env") == shop.read("near.env") == "mine\n"


def test_one_that_becomes_tracked_stays(rhizo):
    files = {".gitignore": "conf\n", ".worktreeinclude": "conf\n"}
    shop = Shop(rhizo, files, gate_command="test -e conf")
    shop.write({"conf": "x\n"})
    assert states(shop.author("ann"), {"a": "1"}) == ["landed"]
    shop.commit({".gitignore": "", "conf": "x\n"})
    assert states(shop.author("bob"), {"b": "1"}) == ["landed"]


def test_one_whose_folder_becomes_a_link_is_skipped(rhizo):
    files = {".gitignore": ".env\n", ".worktreeinclude": ".env\n", "app/x": ""}
    shop = Shop(rhizo, files, gate_command="true")
    shop.write({"app/.env": "x"})
    ann = shop.author("ann")
    ann.git("mv", "app", "server")
    (ann.path / "app").symlink_to("server")
    ann.git("add", "app")
    ann.git("commit", "-m", "Move")
    rhizo("land", "check", ann.submit(reviewer="human")["id"], cwd=shop.path)
