"""One module for each command. `turnwire_ops.cli` imports only the one that runs."""
