"""A union-find structure."""

from collections.abc import Hashable


class DisjointSets[Item: Hashable]:
    """A union-find structure. An item never passed to `merge_sets` is a singleton set."""

    def __init__(self) -> None:
        self._parents: dict[Item, Item] = {}

    def find_root(self, item: Item) -> Item:
        """Return the item that represents the set of `item`."""
        if item not in self._parents:
            return item
        path = []
        while item in self._parents:
            path.append(item)
            item = self._parents[item]
        for descendant in path:
            self._parents[descendant] = item
        return item

    def merge_sets(self, first: Item, second: Item) -> None:
        first_root, second_root = self.find_root(first), self.find_root(second)
        if first_root != second_root:
            self._parents[second_root] = first_root
