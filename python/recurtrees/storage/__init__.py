"""The file format, which knows no model."""
