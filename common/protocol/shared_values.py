"""The values that questions refer to by name, and which hospital has yet to be sent which."""

from collections.abc import Callable, Iterable

from common.values import Value


class SharedValues:
    """Each goes with a hospital's next question, and again, as it is by then, after any restart."""

    def __init__(self, hospitals: Iterable[str], *, stateless_hospitals: bool) -> None:
        self._current: dict[str, Callable[[], Value]] = {}
        self._unsent: dict[str, set[str]] = {name: set() for name in hospitals}
        self._stateless = stateless_hospitals

    def share(self, name: str, current: Callable[[], Value] | None) -> None:
        if current is None:
            del self._current[name]
        else:
            self._current[name] = current
        for unsent in self._unsent.values():
            unsent.add(name)

    def send_all_again(self) -> None:
        self._unsent = {name: set(self._current) for name in self._unsent}

    def take_due(self, hospital: str) -> frozenset[str]:
        due = frozenset(self._current if self._stateless else self._unsent[hospital] & self._current.keys())
        self._unsent[hospital].clear()
        return due

    def values(self, names: Iterable[str]) -> dict[str, Value]:
        return {name: self._current[name]() for name in sorted(names)}
