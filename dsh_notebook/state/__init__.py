"""What is stored of a plan's work, and how results reach the folder and leave it."""
