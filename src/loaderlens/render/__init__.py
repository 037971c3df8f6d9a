"""Text, HTML, SVG and matplotlib: pure functions of recorded data."""
