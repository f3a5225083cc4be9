"""The magics' options. A mistake in them is IPython's usage error, raised before anything runs."""

import re
import shlex
from argparse import ArgumentParser, Namespace
from keyword import iskeyword
from typing import NoReturn

from IPython.core.error import UsageError

from rocnb.recording import options

_WORD = re.compile(r"""\s*((?:[^\s"']|"[^"]*"|'[^']*')+)""")


class Parser(ArgumentParser):
    def __init__(self, name: str, follows: str = "") -> None:
        super().__init__(
            name, usage=f"{name} [options] {follows}".replace("%", "%%"), add_help=False, allow_abbrev=False
        )
        self.add_argument(
            "-o", "--output", type=_variable, metavar="VAR", help="keep the profile in this variable"
        )
        self.add_argument("-q", "--quiet", action="store_true", help="show nothing but notices")
        self.add_argument(
            "--vs", type=_variable, metavar="VAR", help="compare with the profile in this variable"
        )
        options.add_arguments(self, one_counter_word=follows == "STATEMENT")

    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message}. See `{self.prog}?`.")

    def parse_line(self, line: str) -> Namespace:
        return self.parse_args(self.words(line))

    def words(self, line: str) -> list[str]:
        """As a shell splits them, but backslashes stay, since patterns are full of them."""
        lexer = shlex.shlex(line, posix=True)
        lexer.whitespace_split, lexer.escape, lexer.commenters = True, "", ""
        try:
            return list(lexer)
        except ValueError as error:
            self.error(str(error))

    def split_leading(self, line: str) -> tuple[Namespace, str]:
        """The options at the front of a line, and the rest of it exactly as typed."""
        end = 0
        while (word := _WORD.match(line, end)) and word[1].startswith("-"):
            end = word.end()
            if word[1] == "--":
                return self.parse_line(line[: word.start()]), line[end:].strip()
            action, value = self._option_string_actions.get(word[1]), _WORD.match(line, end)
            if (
                action
                and action.nargs != 0
                and value
                and _is_value(value[1], action.nargs, line[value.end() :])
            ):
                end = value.end()
        return self.parse_line(line[:end]), line[end:].strip()


def _is_value(word: str, count: object, rest: str) -> bool:
    """After `--counters`, whose names are optional, `step(x)` and `y = f(x)` begin the statement."""
    return count is None or bool(re.fullmatch(r"[\w,]+|[\"'].*", word) and re.match(r"\s+[\w-]", rest))


def _variable(name: str) -> str:
    if not name.isidentifier() or iskeyword(name):
        raise UsageError(f"{name!r} cannot be the name of a variable.")
    return name
