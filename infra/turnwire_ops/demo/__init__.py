"""The examples that `turnwire demo` runs, and the traces that it shows."""
