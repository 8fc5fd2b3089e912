"""`mammofed demo`: run a hub and its hospitals' workers on one machine."""
