"""The checks of `turnwire doctor`. Each yields verdicts, and a failed one says what to fix."""
