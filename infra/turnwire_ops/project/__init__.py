"""The project that `turnwire init` writes."""
