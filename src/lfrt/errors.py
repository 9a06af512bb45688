"""The one exception that means "your input or set-up needs changing", as opposed to a bug in lfrt."""


class LfrtError(Exception):
    """Says what was found, what was expected and what to do."""


def first_line(error: BaseException) -> str:
    """A library's error, short enough to quote."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
