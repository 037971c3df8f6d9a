"""ipywidgets state and wiring over `render`."""
