"""Pseudonyms, patient opt-outs, and the selection of the image attributes that are disclosed."""
