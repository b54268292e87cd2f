"""Which tests a change deleted, in each language's convention. No daemon is needed."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rhizod.work.landing.declared_tests import is_test_file, may_hold_tests
from rhizod.work.landing.declared_tests import tests_in as found_in
from rhizod.work.landing.deleted_tests import NAMES_KEPT, FileVersions, deleted_in

# A file, how a test is written in it, and what the test is then called.
LANGUAGES = [
    ("tests/cart.py", "def test_NAME(cart):\n    BODY\n", "test_NAME"),
    (
        "test_cart.py",
        "    async def test_NAME(\n        self,\n    ):\n        BODY\n",
        "test_NAME",
    ),
    ("src/cart.test.ts", "it('NAME isn\\'t', async () => {\n  BODY\n});\n", "NAME isn\\'t"),
    ("__tests__/cart.js", 'test.each([f(1), 2])("NAME %i", (n) => { BODY });\n', "NAME %i"),
    ("cart.spec.tsx", 'it(\n  "NAME",\n  () => {\n    BODY\n  },\n);\n', "NAME"),
    ("spec/cart_spec.rb", '  it "NAME" do\n    BODY\n  end\n', "NAME"),
    ("test/cart_test.rb", "  def test_NAME\n    BODY\n  end\n", "test_NAME"),
    ("test/cart_test.exs", '  test "NAME", ctx do\n    BODY\n  end\n', "NAME"),
    ("cart_test.go", "func TestNAME(t *testing.T) {\n\tBODY\n}\n", "TestNAME"),
    ("src/cart.rs", "#[test]\n#[should_panic]\nfn NAME() {\n    BODY\n}\n", "NAME"),
    ("src/db.rs", "#[tokio::test(start_paused = true)]\nasync fn NAME() {\n    BODY\n}\n", "NAME"),
    ("src/cart.zig", 'test "NAME" {\n    BODY\n}\n', "NAME"),
    ("CartTest.java", '@Test\n@Tag("a b")\npublic void NAME() throws X {\n  BODY\n}\n', "NAME"),
    ("CartTest.kt", "@Test fun `NAME works`() {\n  BODY\n}\n", "NAME works"),
    ("Shop.Tests/Cart.cs", "[Theory]\n[InlineData(1)]\npublic Task NAME()\n{\n  BODY\n}\n", "NAME"),
    ("CartTests.swift", "func testNAME() throws {\n  BODY\n}\n", "testNAME"),
    ("CartTest.php", "public function testNAME(): void\n{\n  BODY\n}\n", "testNAME"),
    ("cart_test.cc", "TEST_F(Cart, NAME) {\n  BODY\n}\n", "Cart, NAME"),
    ("cart.bats", '@test "NAME" {\n  BODY\n}\n', "NAME"),
    ("features/cart.feature", "  Scenario: NAME\n    BODY\n", "NAME"),
]


def names_deleted(*files):
    deleted = deleted_in([FileVersions(*each) for each in files])
    return deleted.names if deleted else []


@pytest.mark.parametrize(("path", "template", "called"), LANGUAGES, ids=[e[0] for e in LANGUAGES])
def test_only_a_test_that_is_gone_counts(path, template, called):
    def source(**bodies):
        return "".join(template.replace("NAME", n).replace("BODY", b) for n, b in bodies.items())

    before, kept = source(Adds="add(1)", Pays="pay(2)"), source(Adds="add(1)")
    gone = [f"{path}: {called.replace('NAME', 'Pays')}"]
    assert names_deleted((path, before, kept)) == gone
    assert names_deleted((path, before, source(Adds="add(1)", Ships="ship(3)"))) == gone
    assert names_deleted((path, before, None)) == [path]

    assert not names_deleted((path, before, source(Pays="pay(3)", Adds="add(4)")))
    assert not names_deleted((path, before, source(Adds="add(1)", Charges="pay(2)")))
    assert not names_deleted((path, before, kept), (f"new/{path}", "", source(Pays="pay(2)")))
    assert not names_deleted((path, before, None), (f"new/{path}", "", before))


def test_a_test_that_was_renamed_and_edited_is_known_by_most_of_its_lines():
    old = "def test_a():\n    cart = fill()\n    cart.pay()\n    assert cart.paid\n"
    edited = old.replace("test_a", "test_b").replace("paid", "is_paid")
    other = "def test_c():\n    cart = fill()\n    cart.ship()\n    assert cart.sent\n"
    assert not names_deleted(("test_x.py", old, edited))
    assert names_deleted(("test_x.py", old, other)) == ["test_x.py: test_a"]
    twice = old + old.replace("test_a", "test_d")
    assert names_deleted(("test_x.py", twice, edited)) == ["test_x.py: test_d"]


def test_one_of_two_tests_with_one_name_and_a_test_that_is_commented_out():
    one, two = (
        "class TestA:\n  def test_x(s):\n    a\n",
        "class TestB:\n  def test_x(s):\n    b\n",
    )
    assert names_deleted(("test_x.py", one + two, two)) == ["test_x.py: test_x"]
    assert names_deleted(("a.test.js", "it('a', f)", "// it('a', f)")) == ["a.test.js: a"]


@pytest.mark.parametrize(
    "path",
    ["latest.py", "contest.go", "docs/test-plan.md", "tests/data/a.json", "tests/conftest.py"],
)
def test_other_files_are_no_tests(path):
    assert not is_test_file(path)
    assert not names_deleted((path, "def helper():\n    pass\n", None))


def test_a_function_outside_the_tests_is_no_test_and_an_unknown_language_goes_by_names():
    assert not names_deleted(("src/db.py", "def test_connection():\n    ping()\n", ""))
    for path in ("test/CartSpec.hs", "tests/login.sh", "t/basic.t"):
        assert names_deleted((path, "anything\n", None)) == [path]


def test_all_are_counted_and_few_are_named():
    many = "".join(f"def test_{n}():\n    check({n})\n" for n in range(3000))
    deleted = deleted_in([FileVersions("test_a.py", many, ""), FileVersions("b_test.go", "", None)])
    assert (deleted.files, deleted.cases, len(deleted.names)) == (1, 3000, NAMES_KEPT)


PIECES = [line for _, template, _ in LANGUAGES for line in template.splitlines(keepends=True)]


@settings(max_examples=40)
@given(st.sampled_from(LANGUAGES), st.lists(st.sampled_from(PIECES) | st.text(max_size=5)))
def test_any_text_is_read_and_deletes_nothing_if_it_only_moves(language, pieces):
    path, text = language[0], "".join(pieces)
    assert may_hold_tests(path)
    assert not names_deleted((path, text, ""), (f"new/{path}", "", text))
    deleted = deleted_in([FileVersions(path, text, "")])
    assert (deleted.cases if deleted else 0) == len(list(found_in(path, text)))
