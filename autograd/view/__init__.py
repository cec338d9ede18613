"""Views of a recorded graph: text, Graphviz drawings and interactive pages."""
