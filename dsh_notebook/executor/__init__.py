"""One attempt at a step: the prompt, the work and its verification."""
