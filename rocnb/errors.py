"""The two ways in which rocnb reports trouble: an error stops the work, a notice qualifies its result."""

from typing import NamedTuple


class Error(Exception):
    """Base of every error that a user can cause. The message names the cause and the fix."""


class Notice(NamedTuple):
    """Something that makes a profile incomplete or suspect. `code` is stable; the words may change."""

    code: str
    message: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.message} {self.remedy}"
