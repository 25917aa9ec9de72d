"""`--environment auto`, where no column has that name."""

from whyworld.core.errors import DataError

AUTO = "auto"


class UnlabelledError(DataError):
    """No column labels the environments, which `fit` takes as its cue to find them."""

    def __init__(self, file: str) -> None:
        super().__init__(
            f"{file} has no column {AUTO!r}, and only `fit` finds regimes with --environment "
            f"{AUTO}. Leave the option out, or name a column."
        )
        self.file = file
