"""Synthetic mammograms, for the demo and for tests.

`anatomy` draws a breast and its ground-truth mask, `lesions` adds the lesion for its BI-RADS
category, `faults` adds defects that curation must detect, `dicom` encodes the image as a scanner
would, and `hospital` combines them.
"""

from preprocessing.phantoms.hospital import write_hospital
from preprocessing.phantoms.profiles import PROFILES, HospitalProfile

__all__ = ["PROFILES", "HospitalProfile", "write_hospital"]
