"""Training and prediction for nodes, edges, pairs and whole graphs."""
