"""Cut R text into tokens, and write names and strings back as R text."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from tidycv.core.checks import KindError, SpecError, brief

MAX_CHARACTERS = 100_000

_NAME = r"(?:[^\W\d_]|\.(?!\d))[\w.\u0300-\u036f]*"
_TOKEN = re.compile(
    rf"""(?:(?P<space>\s+|\#[^\n]*)
    |(?P<number>0[xX][0-9a-fA-F]{{1,15}}L?|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?L?)
    |(?P<name>{_NAME}|_\w*|`(?:[^`\\]|\\.)*`)
    |(?P<string>"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*')
    |(?P<operator>%[^%\s]*%|\*\*|:::?|[<>=!]=|&&|\|\||[-+*/^:~<>=!&|(),])
    |(?P<stray>.))\s*""",
    re.VERBOSE | re.DOTALL,
)
_RESERVED = re.compile("if|else|for|in|while|repeat|function|next|break|TRUE|FALSE|NULL|Inf|NaN|NA")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}


class Token(NamedTuple):
    kind: str
    text: str
    start: int

    @property
    def content(self) -> str:
        """A name or string without its quotes and escapes."""
        if self.text[0] not in "`'\"":
            return self.text
        return re.sub(r"(?s)\\(?:u([0-9a-fA-F]{4})|(.))", _unescape, self.text[1:-1])


def _unescape(match: re.Match[str]) -> str:
    return chr(int(match[1], 16)) if match[1] else _ESCAPES.get(match[2], match[2])


def syntax_error(formula: str, position: int, problem: str) -> SpecError:
    """An error that shows where in the formula it is."""
    shown = formula if len(formula) <= 80 else "..." + formula[max(0, position - 30) : position + 30] + "..."
    return SpecError(f"cannot read the formula {shown!r} at character {position + 1}: {problem}")


def require_text(formula: str) -> str:
    """`formula`, which must be text of a sane length."""
    if not isinstance(formula, str):
        raise KindError(f"a formula is R text such as 'y ~ x', not {brief(formula)}; the formula comes before data")
    if len(formula) > MAX_CHARACTERS:
        raise SpecError(f"the formula has {len(formula):,} characters, over the limit of {MAX_CHARACTERS:,}; use y ~ .")
    return formula


def tokenize(formula: str) -> Iterator[Token]:
    """The tokens of a formula, then one of kind "end"."""
    for match in _TOKEN.finditer(require_text(formula)):
        kind = str(match.lastgroup)
        if kind == "stray":
            raise syntax_error(formula, match.start(), _stray(match[kind]))
        if kind != "space":
            yield Token(kind, match[kind], match.start())
    yield Token("end", " ", len(formula))


def _stray(character: str) -> str:
    if character in "`'\"":
        return f"the quote {character} is never closed"
    if character in "$[":
        return f"{character!r} is not supported; name the column alone, or put `backticks` round an unusual name"
    return f"{character!r} is not part of a formula; retype it, or put `backticks` round an unusual column name"


def _quote(text: str, mark: str) -> str:
    text = text.replace("\\", "\\\\").replace(mark, "\\" + mark)
    return mark + text.translate({ord(raw): "\\" + letter for letter, raw in _ESCAPES.items()}) + mark


@lru_cache(maxsize=4096)
def quote_name(name: str) -> str:
    """A column name as R writes it: in backticks unless it is a plain name."""
    return name if re.fullmatch(_NAME, name) and not _RESERVED.fullmatch(name) and name != "." else _quote(name, "`")


def quote_string(text: str) -> str:
    """A string as R writes it."""
    return _quote(text, '"')
