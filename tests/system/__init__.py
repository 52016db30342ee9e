"""A package, so that its shared services stop after its last test. Idle ones cost CPU time."""
