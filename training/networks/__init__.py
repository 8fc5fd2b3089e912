"""Network architectures, their initialisation, and the modules that wrap them for training."""
