"""Loads a model, runs it on a runtime, and turns its outputs into boxes. `detector.Detector` is the entry point."""
