"""Tables with a row for each example, node or edge, and the ops that move data between rows."""
