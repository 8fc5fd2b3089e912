"""A DICOM C-STORE server that saves images from the PACS in the worker's data directory."""

import logging
from functools import partial
from io import BytesIO
from ipaddress import ip_address
from pathlib import Path
from typing import Any

import pydicom
from pynetdicom import AE, ALL_TRANSFER_SYNTAXES, _config, evt
from pynetdicom.events import Event

from federation.common.errors import SetupError
from federation.common.files import AtomicFileWriter
from federation.formats.worker_settings import PacsSettings
from federation.worker.config import RECEIVED_DIRECTORY
from preprocessing.io.source import MAX_FILE_BYTES

log = logging.getLogger(__name__)

# PS3.4 annex B.5, and annex A for Verification.
SOP_CLASSES = {
    "1.2.840.10008.1.1": "Verification",
    "1.2.840.10008.5.1.4.1.1.1.2": "Digital mammography, for presentation",
    "1.2.840.10008.5.1.4.1.1.1.2.1": "Digital mammography, for processing",
    "1.2.840.10008.5.1.4.1.1.1": "Computed radiography",
    "1.2.840.10008.5.1.4.1.1.1.1": "Digital X-ray, for presentation",
    "1.2.840.10008.5.1.4.1.1.7": "Secondary capture, such as scanned film",
}
SUCCESS, OUT_OF_RESOURCES, CANNOT_UNDERSTAND = 0x0000, 0xA700, 0xC000  # PS3.4 table B.2-1
PERMANENT, SERVICE_USER, NO_REASON = 1, 1, 1  # PS3.8 table 9-21
MAX_ASSOCIATIONS = 8


def start_pacs_server(pacs: PacsSettings, data_directory: Path) -> Any:
    """Start and return a DICOM server for `data_directory`, on the address in `pacs`."""
    _config.LOG_HANDLER_LEVEL = "none"
    entity = AE(pacs.title)
    entity.require_calling_aet, entity.require_called_aet = list(pacs.allowed), True
    entity.maximum_associations, entity.maximum_pdu_size = MAX_ASSOCIATIONS, 1024 * 1024
    for uid in SOP_CLASSES:
        entity.add_supported_context(uid, ALL_TRANSFER_SYNTAXES)
    handlers: Any = [
        (evt.EVT_REQUESTED, partial(_check_peer_address, pacs)),
        (evt.EVT_REJECTED, _log_rejection),
        (evt.EVT_C_STORE, partial(_store_dataset, data_directory / RECEIVED_DIRECTORY)),
    ]
    try:
        server = entity.start_server((pacs.host, pacs.port), block=False, evt_handlers=handlers)
    except OSError as error:
        raise SetupError(
            f"Cannot listen for DICOM on port {pacs.port} of {pacs.host}: {error.strerror}. "
            "Choose another address with `mammofed pacs`."
        ) from None
    log.info("Receiving images as %s on port %d of %s.", pacs.title, pacs.port, pacs.host)
    return server


def _check_peer_address(pacs: PacsSettings, event: Event) -> None:
    peer = ip_address(event.assoc.requestor.address)
    if pacs.networks and not any(peer in network for network in pacs.networks):
        event.assoc.acse.send_reject(PERMANENT, SERVICE_USER, NO_REASON)
        _log_rejection(event)
        event.assoc.kill()


def _log_rejection(event: Event) -> None:
    request: Any = event.assoc.requestor.primitive
    log.warning(
        "Rejected an association from AE title %r at %s to AE title %r.",
        request.calling_ae_title,
        event.assoc.requestor.address,
        request.called_ae_title,
    )


def _store_dataset(output_directory: Path, event: Event) -> int:
    """Save the dataset of `event` in `output_directory`, and return the C-STORE status.

    The file is named by its SHA-256: anonymisers reuse UIDs, and no image may be overwritten.
    """
    data = event.encoded_dataset()
    try:
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"the dataset has {len(data)} bytes; the limit is {MAX_FILE_BYTES}")
        pydicom.dcmread(BytesIO(data), stop_before_pixels=True)
    except Exception as error:  # pydicom's errors share no base class.
        log.warning("An image from the PACS was rejected: %s", error)
        return CANNOT_UNDERSTAND
    try:
        with AtomicFileWriter(output_directory) as writer:
            writer.write(data)
            writer.commit(f"{writer.sha256}.dcm")
    except OSError as error:
        log.error("An image from the PACS could not be stored: %s", error)
        return OUT_OF_RESOURCES
    return SUCCESS
