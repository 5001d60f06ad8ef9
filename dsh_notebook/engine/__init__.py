"""What is out of date, running it in order, and the plan's status."""
