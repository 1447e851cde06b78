"""Trains and scores the fusion network, on several views of scenes whose 3D boxes are known."""
