"""Conversations with the main model, and delegation to executors."""
