"""Turnwire's public records and configuration."""
