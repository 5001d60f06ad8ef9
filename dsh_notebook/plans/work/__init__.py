"""One attempt at a step: what the model is told, and the verdict."""
