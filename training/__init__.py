"""Model training, aggregation and evaluation. It imports no other package of mammofed."""
