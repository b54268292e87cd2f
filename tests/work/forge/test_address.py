"""Which repository a remote's URL and `github.repo` name."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rhizod.work.forge._github.address import implied_by
from tests.work.forge.support import refusal

PUBLIC = [
    "https://github.com/acme/shop",
    "HTTPS://WWW.GitHub.com:443/Acme/Shop.GIT/",
    "https://pat:p@ss@github.com/acme/shop.git",
    "git@github.com:acme/shop.git",
    "github.com:/acme/shop",
    "org-123@github.com:acme/shop.git",
    "git@github.com-work:acme/shop.git",
    "ssh://git@ssh.github.com:443/acme/shop.git",
    "git+ssh://git@github.com/acme/shop",
    "git://github.com/acme/shop.git",
]
ELSEWHERE = {
    "https://git.corp.example/acme/shop.js.git": "git.corp.example/acme/shop.js",
    "https://git.corp.example:8443/acme/shop": "git.corp.example:8443/acme/shop",
    "ssh://git@git.corp.example:2222/acme/.github": "git.corp.example/acme/.github",
    "acme@acme.ghe.com:acme/shop.git": "acme.ghe.com/acme/shop",
    "https://github.com.evil.example/acme/shop": "github.com.evil.example/acme/shop",
    "https://github.com@evil.example/acme/shop": "evil.example/acme/shop",
}
UNKNOWN = [
    "",
    "/srv/acme/shop.git",
    "../acme/shop",
    "file:///acme/shop",
    "work:acme/shop.git",
    "https://github.com/acme",
    "https://github.com/acme/..",
    "https://github.com/acme/{repo}",
    "https://git.corp.example/scm/acme/shop",
    "git@gitlab.com:acme/shop.git",
]


@pytest.mark.parametrize(
    ("url", "expected"),
    {
        **dict.fromkeys(PUBLIC, "github.com/acme/shop"),
        **ELSEWHERE,
        **dict.fromkeys(UNKNOWN),
    }.items(),
)
def test_what_a_url_implies(url, expected):
    found = implied_by(url)
    assert (found and str(found)) == expected


@given(
    st.sampled_from(PUBLIC),
    st.integers(0, 45),
    st.text("/:@.-?#{}% \n\\é0a", min_size=1, max_size=3),
)
def test_an_address_is_safe_in_a_path_and_an_argument(url, position, noise):
    if found := implied_by(url[:position] + noise + url[position:]):
        assert str(found).isascii()
        assert str(found).count("/") == 2
        assert not set(str(found)) & set("@?#{}% \n\\")
        assert found.host[0].isalnum()


async def test_the_setting_and_the_remote_name_one_repository(clone):
    async def address(url, repo=None):
        return str((await clone.forge(url, repo)).client.address)

    assert await address("/srv/shop.git", "Acme/Shop") == "github.com/acme/shop"
    assert await address("git@corp.example:acme/shop", "acme/shop") == "corp.example/acme/shop"
    assert await address("git@a.example:x/y", "github.com/acme/shop") == "github.com/acme/shop"
    clone.git("config", "url.git@github.com:.insteadOf", "hub:")
    assert await address("hub:acme/shop") == "github.com/acme/shop"
    clone.git("config", "url.https://mirror.example/.insteadOf", "https://github.com/")
    assert await address("https://github.com/acme/shop") == "github.com/acme/shop"

    error = await refusal("forge_failed", address("https://pat:SECRET@gitlab.com/acme/shop"))
    assert "github.repo" in error.hint
    assert "SECRET" not in error.message
    error = await refusal("forge_failed", address("git@github.com:pat/shop", "acme/shop"))
    assert "fork" in error.message
    clone.git("config", "remote.origin.pushurl", "git@github.com:pat/shop")
    error = await refusal("forge_failed", address("git@github.com:acme/shop"))
    assert "github.com/pat/shop" in error.message
