import pytest

from preprocessing.labels import TableOptions, match_labels, read_table


@pytest.fixture
def write_csv(tmp_path):
    def write_lines(*lines, encoding="utf-8"):
        path = tmp_path / "labels.csv"
        path.write_bytes("\n".join(lines).encode(encoding))
        return path

    return write_lines


@pytest.fixture
def read_csv(write_csv):
    def read_lines(*lines, **options):
        return read_table(write_csv(*lines), TableOptions(**options))

    return read_lines


@pytest.fixture
def match_csv(read_csv):
    def match_lines(lines, images, **options):
        return match_labels(read_csv(*lines, **options), images, TableOptions(**options))

    return match_lines
