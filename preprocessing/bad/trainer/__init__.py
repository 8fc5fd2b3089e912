"""Train BAD on a directory of mammograms. This is the only package here that imports torch."""
