"""Real coding agents, driven in terminals against a scripted model. See `.ci/run harnesses`."""
