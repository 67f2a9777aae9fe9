"""The exceptions that the library raises on purpose."""


class InputError(ValueError):
    """An argument is not acceptable. The message names it, what came and what is accepted."""

    __module__ = "warpband"


class AbsentNameError(InputError):
    """A file has no column or variable of the name that was asked for."""


class BackendError(RuntimeError):
    """The chosen back end cannot do the work. The message names the cause and the remedy."""

    __module__ = "warpband"
