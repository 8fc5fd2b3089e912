import json
from pathlib import Path

import pytest

from federation.formats.worker_settings import ConfigFormatError, parse_config, serialise_config

VERSION_1_CONFIG = {
    "credential": "credential",
    "broker_password": "password",
    "hub": "https://hub.example",
    "hospital_id": 3,
    "hospital": "east",
    "choices": {
        "images": "/data/images",
        "labels": "/data/labels.csv",
        "table": {
            "encoding": "cp1252",
            "sheet": "2024",
            "columns": {"birads": "Category"},
            "values": {"normal": "1"},
            "patient_from": "folder",
            "patient_pattern": "P[0-9]+",
            "date_order": "dmy",
        },
        "previews": "cleaned",
        "min_patients": 20,
        "is_repository": True,
        "opt_outs": "/data/opt-outs.txt",
    },
    "authority": "PEM",
    "proxy": "http://proxy.example:3128",
    "https_only": True,
    "pacs": {
        "host": "127.0.0.1",
        "port": 11112,
        "title": "MAMMOFED",
        "allowed": ["PACS"],
        "networks": ["127.0.0.0/8"],
    },
    "pending": {"credential": "new credential", "broker_password": "new password"},
}


def encode_config(**overrides):
    return json.dumps(VERSION_1_CONFIG | overrides, indent=2).encode()


def test_version_1_round_trips_byte_for_byte():
    config = parse_config(encode_config())
    assert config.settings.opt_outs == Path("/data/opt-outs.txt")
    assert config.settings.min_patients == 20
    assert serialise_config(config) == encode_config()


def test_missing_version_defaults_to_1():
    assert parse_config(encode_config()) == parse_config(encode_config(version=1))


def test_newer_version_is_rejected():
    with pytest.raises(ConfigFormatError, match="format version is 2; expected 1"):
        parse_config(encode_config(version=2))


def test_validation_error_names_the_stored_key():
    with pytest.raises(ConfigFormatError, match=r"choices\.previews"):
        parse_config(encode_config(choices={"images": "/data/images", "previews": "all"}))


def list_key_paths(fields, prefix=()):
    for key, value in fields.items():
        yield (*prefix, key)
        if isinstance(value, dict) and key != "values":
            yield from list_key_paths(value, (*prefix, key))


@pytest.mark.parametrize("key_path", list(list_key_paths(VERSION_1_CONFIG)), ids=".".join)
def test_misspelt_key_is_rejected_at_any_depth(key_path):
    fields = parent = json.loads(encode_config())
    for key in key_path[:-1]:
        parent = parent[key]
    parent[f"{key_path[-1]}x"] = parent.pop(key_path[-1])
    with pytest.raises(ConfigFormatError, match=f"{key_path[-1]}x"):
        parse_config(json.dumps(fields).encode())


@pytest.mark.parametrize(
    ("original", "replacement", "message"),
    [
        (b'"cleaned"', b'"Off"', "choices.previews"),
        (b'"previews"', b'"previews": "off", "previews"', "'previews' occurs twice"),
        (b'"min_patients": 20', b'"min_patients": 0', "choices.min_patients"),
        (b'"min_patients": 20', b'"min_patients": true', "choices.min_patients"),
        (b'"authority"', b'"ca_certificates"', "ca_certificates: Unknown key"),
        (b"P[0-9]+", b"P[", "choices.table"),
        (b"east", b"\xff", "JSON syntax"),
    ],
)
def test_invalid_edit_is_rejected(original, replacement, message):
    with pytest.raises(ConfigFormatError, match=message):
        parse_config(encode_config().replace(original, replacement))
