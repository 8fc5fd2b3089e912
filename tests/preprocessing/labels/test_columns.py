"""Column detection. An undetected or misidentified column would change labels silently."""

import pytest

from preprocessing.labels import TableError


@pytest.mark.parametrize(
    ("header", "side", "implant"),
    [
        ("MRN;Date of service;Laterality (L/R);Implant (Y/N)", "Left breast", "Y"),
        ("Patiëntnummer;Onderzoeksdatum;Zijde;Implantaat", "links", "ja"),
        ("ID patient;Date de l'examen;Côté;Prothèse", "sein gauche", "oui"),
        ("Patienten-Nr.;Untersuchungsdatum;Seite;Implantat", "li.", "Ja"),
        ("Codice paziente;Data esame;Lato;Protesi", "SX", "sì"),
        ("Paciente;Data do exame;Mama;Prótese", "Esquerda", "sim"),
        ("NHC;Fecha del estudio;Lateralidad;Prótesis", "izquierda", "bilateral"),
    ],
)
def test_non_english_headers_and_values_are_parsed(read_csv, header, side, implant):
    table = read_csv(f"{header};BI-RADS", f"007;14.03.2021;{side};{implant};2")
    (row,) = table.rows
    assert (row.patient, row.date, row.laterality, row.implant) == ("007", "20210314", "L", True)
    assert table.warnings == []


@pytest.mark.parametrize(
    ("header", "side"),
    [("BI-RADS esquerda", "L"), ("BIRADS re", "R"), ("Re-read BI-RADS", ""), ("Dx BI-RADS", "")],
)
def test_assessment_header_determines_laterality(read_csv, header, side):
    assert read_csv(f"patient,{header}", "p,2").rows[0].laterality == side


@pytest.mark.parametrize(
    "header",
    [
        "BI-RADS breast type",
        "BI-RADS (1-4)",
        "BI-RADS parenchymal pattern",
        "Composição BI-RADS",
        "Risk assessment",
        "Image quality assessment",
        "BI-RADS ecografia",
    ],
)
def test_other_scales_are_not_detected_as_assessment(read_csv, header):
    with pytest.raises(TableError, match="--column birads=HEADER"):
        read_csv(f"file,{header}", "a,3")


def test_density_range_beside_result_column_raises_ambiguity_error(read_csv):
    with pytest.raises(TableError, match="any of 'BI-RADS', 'Final category'"):
        read_csv("file,BI-RADS,Final category", "a,3,5", "b,2,1")
    assert read_csv("file,BI-RADS,Final category", "a,5,4").rows[0].values.get("birads") == 5
    assert read_csv("file,BI-RADS,Result", "a,3,benign").rows[0].values.get("birads") == 3


def test_long_column_in_density_range_warns_unless_configured(read_csv):
    lines = ["file,BI-RADS", *(f"f{index},{index % 4 + 1}" for index in range(20))]
    assert "as breast density would" in read_csv(*lines).warnings[0]
    assert read_csv(*lines, columns={"birads": "BI-RADS"}).warnings == []
    assert read_csv(*lines, "g,4a").warnings == []


def test_subheader_separates_density_from_assessment(read_csv):
    assert read_csv("file,BI-RADS,", ",Density,Category", "a,3,5").rows[0].values.get("birads") == 5


@pytest.mark.parametrize(("field", "value"), [("side", "L"), ("date", "2021-03-14")])
def test_laterality_or_date_under_unknown_header_warns(read_csv, field, value):
    lines = ["patient,Born (DOB),Other,birads", f"p,1960-01-01,{value},2"]
    (warning,) = read_csv(*lines).warnings
    assert f"in 'Other'. Choose with --column {field}=HEADER" in warning
    assert read_csv(*lines, columns={field: ""}).warnings == []


def test_appended_table_with_different_column_order_is_rejected(read_csv):
    with pytest.raises(TableError, match="line 4 starts another table"):
        read_csv("file,birads,density", "a,2,3", "", "file,density,birads", "b,3,5")


def test_table_without_header_is_rejected(read_csv):
    with pytest.raises(TableError, match="Add a header line"):
        read_csv("a.png,4", "b.png,2", columns={"image": "1", "birads": "2"})
