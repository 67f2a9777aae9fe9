"""The two exceptions that the library raises on purpose."""


class InputError(ValueError):
    """An argument is not acceptable. The message names it, what came and what is accepted."""

    __module__ = "warpband"


class BackendError(RuntimeError):
    """The chosen back end cannot do the work. The message names the cause and the remedy."""

    __module__ = "warpband"
