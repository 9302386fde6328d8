"""PopTorch's errors, under the name that scripts catch them by."""


class Error(Exception):
    """The model or its inputs break one of PopTorch's rules."""


def require(condition: object, message: str) -> None:
    """An assertion that ``python -O`` keeps. PopTorch reports some faults that way."""
    if not condition:
        raise AssertionError(message)
