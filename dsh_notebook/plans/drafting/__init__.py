"""Having a model write or change a plan."""
