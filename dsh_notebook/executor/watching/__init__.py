"""What is noticed while a step's code runs, at the cost of no request."""
