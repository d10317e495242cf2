"""How a promise is found broken. Promises have the names of their theorems and documents."""

# Also for a reply that contradicts the history: it rests on something that was never recorded.
DURABLE = "durable_before_visible"


class Broken(Exception):
    def __init__(self, promise: str, how: str) -> None:
        super().__init__(f"{promise}: {how}")
        self.promise = promise
        self.position = 0  # in the history


def require(condition: object, promise: str, how: str, *details: object) -> None:
    if not condition:
        raise Broken(promise, how.format(*details))
