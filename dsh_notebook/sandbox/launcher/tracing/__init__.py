"""What is put on the PYTHONPATH of confined code."""
