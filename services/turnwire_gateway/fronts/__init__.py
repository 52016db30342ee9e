"""What chat completions, Responses and AG-UI share.

These protocols end an HTTP request where a turn waits for its caller, and bring the answers in the
next one. Nothing is kept in between: where a turn paused follows from its events alone, so any
replica can carry on, and a request that is repeated reads the same events again.
"""
