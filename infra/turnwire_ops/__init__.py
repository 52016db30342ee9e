"""The command line, provisioning, the local stack and the pytest plugin."""
