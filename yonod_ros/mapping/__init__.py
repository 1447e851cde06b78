"""The object map: which objects are in the room, from the 3D boxes of many frames."""
