"""Wording that labels and tables share."""


def counted(count: int, noun: str) -> str:
    """The number with its noun.

    >>> counted(1, "port"), counted(4, "port")
    ('1 port', '4 ports')
    """
    return f"{count} {noun}{'s' * (count != 1)}"
