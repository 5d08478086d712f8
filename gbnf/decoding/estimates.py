"""What a model has shown of itself while running."""


class Estimates:
    """How long this model's decodes take on this machine."""

    def __init__(self) -> None:
        self._tokens_a_second = 0.0

    def observe(self, tokens: int, seconds: float) -> None:
        self._tokens_a_second += 0.2 * (tokens / max(seconds, 1e-6) - self._tokens_a_second)

    def tokens_in(self, seconds: float) -> int:
        return int(self._tokens_a_second * seconds)
