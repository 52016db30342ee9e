"""Example tool packs. Each module is served by its own executor."""
