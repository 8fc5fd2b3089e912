"""The implementations of the `Trainer` interface. `table.TRAINERS` lists them.

The hub imports every module here except `loop`, so they import torch only inside the methods that
run at a hospital.
"""
