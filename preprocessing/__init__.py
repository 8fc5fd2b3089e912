"""Mammogram preprocessing library. It imports no other mammofed package."""
