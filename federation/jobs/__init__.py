"""Jobs: the only mechanism by which the hub requests data or computation from a hospital."""
