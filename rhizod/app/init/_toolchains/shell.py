"""A parser for the part of the shell's language that test commands are usually written in."""

import re
from dataclasses import dataclass

LONGEST_SCRIPT, DEEPEST_NESTING = 50_000, 20

_WORD = r"""(?>(?:
    [^\s;&|()<>'"`\\$] | \\. | '[^']*' | "(?>(?:[^"\\]|\\.)*)" | `[^`]*`
    | \$\([^()]*\) | \$\{[^{}]*\} | \$(?![({'])
)+)"""
_TOKEN = re.compile(
    rf"""(?P<space>[ \t]+|\\\n|\#[^\n]*)
    | (?P<redirection>\d?(?:>>|>&|<&|>|<(?!<))[ \t]*(?P<target>{_WORD}))
    | (?P<operator>&&|\|\||[;|()\n]|&(?!>))
    | (?P<word>{_WORD})""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"""\\(.)|'([^']*)'|"((?>(?:[^"\\]|\\.)*))\"""", re.DOTALL)
_CLOSERS = {")", "}", "then", "elif", "else", "fi", ""}
_UNSUPPORTED = {"for", "while", "until", "case", "select", "function", "do", "done", "esac", "[["}


class UnsupportedSyntax(Exception):
    """A command whose effect cannot be told from its text."""


@dataclass(frozen=True)
class SimpleCommand:
    """A program and its arguments, with their quotes removed."""

    words: tuple[str, ...]
    opens_file: bool
    """Whether it has a redirection, which may fail, to or from anything but /dev/null."""


@dataclass(frozen=True)
class Pipeline:
    commands: tuple["Node", ...]
    is_negated: bool


@dataclass(frozen=True)
class Chain:
    """Pipelines that are joined by `&&` and `||`. Each has the operator that comes before it."""

    links: tuple[tuple[str, Pipeline], ...]
    is_background: bool


@dataclass(frozen=True)
class Block:
    chains: tuple[Chain, ...]
    is_subshell: bool = False


@dataclass(frozen=True)
class If:
    condition: Block
    then: Block
    otherwise: "Node | None"


Node = SimpleCommand | Block | If


def parse(script: str) -> Block:
    """Parse a script.

    Raises `UnsupportedSyntax` for loops, functions, here-documents and bad syntax.
    """
    # These expansions can end the shell by themselves.
    if len(script) > LONGEST_SCRIPT or re.search(r"\$\{\w+:?\?|\$\(\(", script):
        raise UnsupportedSyntax
    parser = _Parser(_tokens(script))
    block = parser.block()
    parser.expect("")
    return block


def _tokens(script: str) -> list[re.Match[str]]:
    tokens, position = [], 0
    while position < len(script):
        if not (token := _TOKEN.match(script, position)):
            raise UnsupportedSyntax
        position = token.end()
        if not token["space"]:
            tokens.append(token)
    return tokens


def _unquoted(word: str) -> str:
    def inside(found: re.Match[str]) -> str:
        if found[3] is not None:
            return re.sub(r'\\([$`"\\])', r"\1", found[3])
        return "" if found[1] == "\n" else found[1] or found[2]

    return _QUOTED.sub(inside, word)


class _Parser:
    def __init__(self, tokens: list[re.Match[str]]) -> None:
        self._tokens, self._depth = tokens[::-1], 0

    @property
    def _next(self) -> str:
        """The text of the next token, which is empty at the end."""
        return self._tokens[-1][0] if self._tokens else ""

    def _accept(self, *texts: str) -> str:
        return self._tokens.pop()[0] if self._tokens and self._next in texts else ""

    def _skip_newlines(self) -> None:
        while self._accept("\n"):
            pass

    def expect(self, text: str) -> None:
        if self._next != text:
            raise UnsupportedSyntax
        self._accept(text)

    def block(self, *, is_subshell: bool = False) -> Block:
        chains = []
        self._skip_newlines()
        while self._next not in _CLOSERS:
            chains.append(self._chain())
            self._skip_newlines()
        return Block(tuple(chains), is_subshell)

    def _body(self, *, is_subshell: bool = False) -> Block:
        """Parse a nested block, which may not be empty."""
        self._depth += 1
        if self._depth > DEEPEST_NESTING:
            raise UnsupportedSyntax
        if not (block := self.block(is_subshell=is_subshell)).chains:
            raise UnsupportedSyntax
        self._depth -= 1
        return block

    def _chain(self) -> Chain:
        links = [("", self._pipeline())]
        while operator := self._accept("&&", "||"):
            self._skip_newlines()
            links.append((operator, self._pipeline()))
        end = self._accept(";", "&", "\n")
        if not end and self._next not in _CLOSERS:
            raise UnsupportedSyntax
        return Chain(tuple(links), is_background=end == "&")

    def _pipeline(self) -> Pipeline:
        is_negated, commands = bool(self._accept("!")), [self._command()]
        while self._accept("|"):
            self._skip_newlines()
            commands.append(self._command())
        return Pipeline(tuple(commands), is_negated)

    def _command(self) -> Node:
        if opener := self._accept("(", "{"):
            block = self._body(is_subshell=opener == "(")
            self.expect(")" if opener == "(" else "}")
            return block
        if self._accept("if"):
            found = self._if()
            self.expect("fi")
            return found
        if self._next in _UNSUPPORTED | _CLOSERS or self._tokens[-1]["operator"]:
            raise UnsupportedSyntax
        words, opens_file = [], False
        while self._tokens and not self._tokens[-1]["operator"]:
            if (token := self._tokens.pop())["redirection"]:
                opens_file |= not re.fullmatch(r"\d?[<>]+(&[12]|\s*/dev/null)", token[0])
            else:
                words.append(_unquoted(token[0]))
        return SimpleCommand(tuple(words), opens_file)

    def _if(self) -> If:
        condition = self._body()
        self.expect("then")
        then = self._body()
        if self._accept("elif"):
            self._depth += 1
            return If(condition, then, self._if())
        return If(condition, then, self._body() if self._accept("else") else None)
