"""The checks of `turnwire doctor`. Each yields findings, and a failed one says what to fix."""
