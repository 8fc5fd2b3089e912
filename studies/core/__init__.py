"""Studies, their members, and the participation of hospitals in them."""
