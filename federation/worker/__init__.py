"""The hospital's worker. It connects outbound to the hub, and never imports Django."""
