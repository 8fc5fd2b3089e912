"""The checks of `mammofed doctor`."""
