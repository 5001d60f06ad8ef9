"""The magics, the card and the result cells."""
