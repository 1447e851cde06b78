"""Cooperation between cameras, which share object candidates instead of images. The method follows TransIFF."""
