"""A call that the service itself turns down."""


class Refusal(Exception):
    """It has had no effect."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status
