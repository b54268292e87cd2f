"""The daemon itself: starting and stopping it, greeting clients, and configuration."""
