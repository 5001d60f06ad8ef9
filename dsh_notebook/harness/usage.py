"""Tracks which of the user's plugins a job used, so that a change to one makes it stale."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import TypeVar

T = TypeVar("T")


class PluginUsage:
    def __init__(self) -> None:
        self.digests: dict[str, str] = {}  # by row; empty for one that is built in or installed
        self.check_owners: dict[str, str] = {}
        self.service_owners: dict[str, str] = {}
        self.needs: defaultdict[str, set[str]] = defaultdict(set)  # the rows whose services it got
        self.called: set[str] = set()  # the rows whose tools, hooks or services were called on
        self.files: dict[str, str] = {}  # what plugins have read for the model, with digests

    def tracked(self, row_id: str, function: Callable[..., T]) -> Callable[..., T]:
        def call(*arguments: object, **keywords: object) -> T:
            self.called.add(row_id)
            return function(*arguments, **keywords)

        return call

    def of_session(self) -> dict[str, str]:
        return self._with_needs(self.called) | self.files

    def of_checks(self, kinds: Iterable[str]) -> dict[str, str]:
        return self._with_needs(self.check_owners.get(kind, "") for kind in kinds)

    def _with_needs(self, row_ids: Iterable[str]) -> dict[str, str]:
        ids = list(row_ids)
        for row_id in ids:  # the list grows during the loop
            ids += self.needs[row_id].difference(ids)
        return {f"plugin {each}": digest for each in ids if (digest := self.digests.get(each))}
