"""The package's exception and warning."""


class Error(RuntimeError):
    """An error in a model, a file, an option's value or a run. Its text is what `tenon` prints."""

    __module__ = "tenon"


class CompileWarning(UserWarning):
    """A warning of the compiler's. Its text is what `tenon` prints."""

    __module__ = "tenon"
