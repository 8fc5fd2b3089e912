"""A second outcome needs only one entry in `OUTCOME_READERS`."""

import re

import pytest
from click.testing import CliRunner

from federation.commands.labels import print_label_table
from preprocessing.labels import ImageKey
from preprocessing.labels.outcome_reader import OutcomeReader
from preprocessing.labels.outcomes import OUTCOME_READERS
from preprocessing.reasons import Reason

DENSITY_READER = OutcomeReader(
    display_name="density",
    description="breast density",
    accepted_values="A to D",
    header_pattern=re.compile("density"),
    parse_cell={"a": 0, "b": 1, "c": 2, "d": 3}.get,
    merge_values=max,
    bilateral_values=range(4),
)
LEFT_AND_RIGHT_IMAGES = [
    ImageKey("left.png", "p", laterality="L", view_position="CC"),
    ImageKey("right.png", "p", laterality="R", view_position="CC"),
]


@pytest.fixture(autouse=True)
def density_outcome(monkeypatch):
    monkeypatch.setitem(OUTCOME_READERS, "density", DENSITY_READER)


def test_second_outcome_is_read_merged_and_matched(match_csv):
    lines = ["patient,side,BI-RADS,Breast density", "p,L,4,B", "p,L,2,C", "p,R,0,A"]
    result = match_csv(lines, LEFT_AND_RIGHT_IMAGES)
    left, right = result.labels
    assert left.values == {"birads": 4, "density": 2}
    assert left.raw_values == {"birads": "4", "density": "C"}
    assert right.values == {"birads": 0, "density": 0}
    assert right.get_reasons("birads") == (Reason.BIRADS_0,)
    assert right.get_reasons("density") == ()
    assert result.unmatched_rows == []


def test_table_without_default_outcome_is_matched(match_csv):
    result = match_csv(["patient,density", "p,D"], LEFT_AND_RIGHT_IMAGES)
    assert [label.values for label in result.labels] == [{"density": 3}] * 2
    assert result.labels[0].get_reasons("birads") == (Reason.UNLABELLED,)


def test_missing_laterality_conflicts_for_only_one_outcome(match_csv):
    result = match_csv(["patient,birads,density", "p,5,B"], LEFT_AND_RIGHT_IMAGES)
    for label in result.labels:
        assert label.values == {"density": 1}
        assert label.get_reasons("birads") == (Reason.LABEL_CONFLICT,)
        assert label.get_reasons("density") == ()
    (unmatched_row,) = result.unmatched_rows
    assert "only BI-RADS 1 or 2" in unmatched_row.explanation


def test_contradicting_laterality_conflicts_for_every_outcome(match_csv):
    result = match_csv(["file,side,birads,density", "left.png,R,2,B"], LEFT_AND_RIGHT_IMAGES)
    label = result.labels[0]
    assert label.values == {}
    assert label.get_reasons("birads") == label.get_reasons("density") == (Reason.LABEL_CONFLICT,)


def test_invalid_cell_invalidates_only_its_outcome(match_csv):
    result = match_csv(["file,birads,density", "left.png,2,fatty"], LEFT_AND_RIGHT_IMAGES)
    assert result.labels[0].values == {"birads": 2}
    (unmatched_row,) = result.unmatched_rows
    assert "--value density:THEIRS=OURS" in unmatched_row.explanation


@pytest.mark.parametrize("ids", ["p,", ",left.png"])
def test_single_column_outcome_combines_with_per_breast_columns(match_csv, ids):
    lines = ["patient,file,BI-RADS left,BI-RADS right,density", f"{ids},4,1,C"]
    assert match_csv(lines, LEFT_AND_RIGHT_IMAGES).labels[0].values == {"birads": 4, "density": 2}


def test_column_and_value_options_apply_to_second_outcome(read_csv):
    options = {"columns": {"density": "ACR"}, "values": {"density:1": "A", "1": "2"}}
    (row,) = read_csv("file,birads,ACR", "a,1,1", **options).rows
    assert row.values == {"birads": 2, "density": 0}
    (row,) = read_csv("file,birads,density", "a,1,B", columns={"density": ""}).rows
    assert row.values == {"birads": 1}


def test_command_appends_column_for_second_outcome(write_csv):
    path = write_csv("file,density,birads", "a,C,4")
    assert CliRunner().invoke(print_label_table, [str(path)]).stdout.splitlines() == [
        "image,patient,exam,side,view,birads,implant,density",
        "a,,,,,4,,2",
    ]
