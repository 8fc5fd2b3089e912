"""Assert that responses preserve recorded JSON. A later release may add keys to any object."""

import math

# Human-readable text, which may be reworded. Only its presence or emptiness is compared.
PROSE_KEYS = {
    *("detail", "problems", "error", "explanation"),  # Errors.
    *("title", "evidence", "advice"),  # Harmonisation's findings.
    *("text", "other_steps"),  # A run's symptoms and absences.
    "settings",  # The settings in a comparison of runs or datasets, by label.
    "why",  # A worklist's column.
}
# The bounds of an estimate's `value`. The release's intervals were too narrow, and are withheld.
INTERVAL_KEYS = {"low", "high", "gap_low", "gap_high"}


def assert_preserved(expected, actual, *, tolerance=1e-9, ignored_keys=frozenset()):
    """Assert that `actual` contains `expected`, with floats within the absolute `tolerance`.

    `ignored_keys` must be present, with any value.
    """
    differences = list(find_differences(expected, actual, "$", tolerance, ignored_keys))
    assert not differences, "\n".join([f"{len(differences)} differences:", *differences[:30]])


def correct_birads(line):
    """Return `line`, with `birads` corrected only where the release contradicted `suspicious`."""
    if not line.keys() >= {"birads", "suspicious", "probabilities"}:
        return line
    names = [name for name in line["probabilities"] if (name >= "4") == line["suspicious"]]
    if str(line["birads"]) in names:
        return line
    name = max(names, key=line["probabilities"].get)
    return line | {"birads": int(name) if name.isdecimal() else name}


def find_differences(expected, actual, path, tolerance, ignored_keys):
    if isinstance(expected, dict) and isinstance(actual, dict):
        for key, value in correct_birads(expected).items():
            if key not in actual:
                yield f"{path}.{key} is missing"
            elif key in PROSE_KEYS:
                if bool(value) != bool(actual[key]):
                    yield f"{path}.{key} is {actual[key]!r}; expected one like {value!r}"
            elif key in INTERVAL_KEYS and "value" in expected:
                continue
            elif key not in ignored_keys:
                yield from find_differences(
                    value, actual[key], f"{path}.{key}", tolerance, ignored_keys
                )
    elif isinstance(expected, list) and isinstance(actual, list):
        if len(expected) != len(actual):
            yield f"{path} has {len(actual)} items; expected {len(expected)}"
            return
        for index, (item, actual_item) in enumerate(zip(expected, actual, strict=True)):
            yield from find_differences(
                item, actual_item, f"{path}[{index}]", tolerance, ignored_keys
            )
    elif not is_equal(expected, actual, tolerance):
        yield f"{path} is {actual!r}; expected {expected!r}"


def is_equal(expected, actual, tolerance):
    if isinstance(expected, float) and isinstance(actual, int | float):
        return math.isclose(expected, actual, rel_tol=0, abs_tol=tolerance)
    return expected == actual
