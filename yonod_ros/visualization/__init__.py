"""Annotated images, videos, charts and HTML reports."""
