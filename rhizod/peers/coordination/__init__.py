"""Shared coordination: a guest forwards calls to its project's home, and follows the news."""
