"""Having a model write or revise a plan."""
