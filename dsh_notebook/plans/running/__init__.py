"""Looking a plan over, running it, and showing how it stands."""
