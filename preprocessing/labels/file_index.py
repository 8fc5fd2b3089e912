"""Resolve the image references of rows to image files."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from preprocessing.labels.paths import (
    get_directory,
    list_name_prefixes,
    normalise_path,
    strip_extension,
)
from preprocessing.labels.records import ImageKey, Row


def group_rows_by_image(
    rows: Iterable[Row], images: Sequence[ImageKey]
) -> tuple[dict[int, list[Row]], list[tuple[Row, str]]]:
    """Return `rows` grouped by index in `images`, and each unresolved row with an explanation."""
    file_index = _FileIndex(images)
    rows_by_image: dict[int, list[Row]] = defaultdict(list)
    partial_matches: list[tuple[int, Row]] = []
    unresolved_rows = []
    for row in rows:
        full_matches = file_index.find_full_matches(row)
        indices = full_matches or file_index.find_partial_matches(row)
        if len(indices) > 1:
            example_paths = ", ".join(images[index].path for index in indices[:2])
            message = f"{row.image!r} fits {len(indices)} files ({example_paths}); give its path"
            unresolved_rows.append((row, message))
        elif not indices:
            unresolved_rows.append((row, f"no image is called {row.image!r}"))
        elif full_matches:
            rows_by_image[indices[0]].append(row)
        else:
            partial_matches.append((indices[0], row))

    # The row of a missing file `scan` or `old/scan_b` must not label a `scan_b` that has a row.
    fully_matched_indices = set(rows_by_image)
    for index, row in partial_matches:
        if index in fully_matched_indices:
            unresolved_rows.append((row, f"no image is called {row.image!r}"))
        else:
            rows_by_image[index].append(row)
    return rows_by_image, unresolved_rows


class _SuffixIndex:
    """Finds paths by their trailing components, since a table's paths may have another root."""

    def __init__(self, paths: Sequence[str], list_keys: Callable[[str], Iterable[str]]) -> None:
        self._indices_by_key: dict[str, list[int]] = defaultdict(list)
        self._indices_by_suffix: dict[str, list[int]] = defaultdict(list)
        self._directories = {get_directory(path) for path in paths}
        for index, path in enumerate(paths):
            for key in list_keys(path):
                self._indices_by_key[key].append(index)
                for suffix in _iterate_path_suffixes(key):
                    self._indices_by_suffix[suffix].append(index)

    def find_paths(self, reference: str) -> list[int]:
        """Return the indices of the paths that equal `reference`, or else that end with it."""
        return self._indices_by_key.get(reference) or self._indices_by_suffix.get(reference, [])

    def find_paths_from_ancestor(self, reference: str) -> list[int]:
        """Return the indices of the paths that are the longest proper suffix of `reference`.

        Returns no index if `reference` points into a subdirectory of the image directory.
        """
        previous_suffix = reference
        for suffix in _iterate_path_suffixes(reference):
            if suffix in self._indices_by_key:
                is_in_subdirectory = get_directory(previous_suffix) in self._directories
                return [] if is_in_subdirectory else self._indices_by_key[suffix]
            previous_suffix = suffix
        return []


class _FileIndex:
    """Looks up images by path, stem, name prefix or SOP Instance UID.

    Each index is built on first use, because most tables need only one.
    """

    def __init__(self, images: Sequence[ImageKey]) -> None:
        self._images = images
        self._index_by_path = {image.path: index for index, image in enumerate(images)}
        # Keyed by the `id` of a candidate list. The indexes own those lists, so an id is stable.
        self._patient_group_cache: dict[int, dict[str, list[int]]] = {}

    def find_full_matches(self, row: Row) -> list[int]:
        """Return the indices of the images whose path, name, stem or UID is `row.image`."""
        if row.image in self._index_by_path:
            return [self._index_by_path[row.image]]
        reference = normalise_path(row.image)
        indices = (
            self._name_index.find_paths(reference)
            or self._stem_index.find_paths(strip_extension(reference))
            or self._indices_by_uid.get(strip_extension(reference), [])
        )
        return self._filter_by_patient(indices, row.patient)

    def find_partial_matches(self, row: Row) -> list[int]:
        """Return the indices of images that match `row.image` by path suffix or name prefix."""
        reference = normalise_path(row.image)
        indices = (
            self._name_index.find_paths_from_ancestor(reference)
            or self._stem_index.find_paths_from_ancestor(strip_extension(reference))
            or self._prefix_index.find_paths(reference)
            or self._prefix_index.find_paths_from_ancestor(reference)
        )
        return self._filter_by_patient(indices, row.patient)

    def _filter_by_patient(self, indices: list[int], patient: str) -> list[int]:
        """Return the `indices` whose directory or Patient ID is `patient`, else all `indices`."""
        if len(indices) < 2 or not patient:
            return indices
        cache_key = id(indices)
        if cache_key not in self._patient_group_cache:
            self._patient_group_cache[cache_key] = self._group_by_patient(indices)
        return self._patient_group_cache[cache_key].get(patient.casefold(), indices)

    def _group_by_patient(self, indices: list[int]) -> dict[str, list[int]]:
        indices_by_patient = defaultdict(list)
        for index in indices:
            candidate_ids = set(self._normalised_paths[index].split("/"))
            candidate_ids.add(self._images[index].patient_id.casefold())
            for patient in candidate_ids:
                indices_by_patient[patient].append(index)
        return indices_by_patient

    @cached_property
    def _normalised_paths(self) -> list[str]:
        return [normalise_path(image.path) for image in self._images]

    @cached_property
    def _name_index(self) -> _SuffixIndex:
        return _SuffixIndex(self._normalised_paths, lambda path: [path])

    @cached_property
    def _stem_index(self) -> _SuffixIndex:
        return _SuffixIndex(self._normalised_paths, lambda path: [strip_extension(path)])

    @cached_property
    def _prefix_index(self) -> _SuffixIndex:
        return _SuffixIndex(self._normalised_paths, _list_paths_with_name_prefixes)

    @cached_property
    def _indices_by_uid(self) -> dict[str, list[int]]:
        indices_by_uid = defaultdict(list)
        for index, image in enumerate(self._images):
            if image.sop_uid:
                indices_by_uid[image.sop_uid].append(index)
        return indices_by_uid


def _list_paths_with_name_prefixes(path: str) -> list[str]:
    directory, slash, name = path.rpartition("/")
    return [directory + slash + prefix for prefix in list_name_prefixes(name)]


def _iterate_path_suffixes(path: str) -> Iterator[str]:
    """Yield the proper suffixes of `path`, longest first: `b/c` and `c` for `a/b/c`."""
    while path := path.partition("/")[2]:
        yield path
