"""What follows from outlines and names: heights, collapse, discs and curves. It reads no image."""
