"""The generator: asks the model, decides on its calls and keeps every conversation."""
