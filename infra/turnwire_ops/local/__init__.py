"""Runs Kafka, a model and the services on this machine, with nothing installed but Python."""
