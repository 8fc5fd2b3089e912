"""Geometric and intensity transforms of decoded images and masks."""
