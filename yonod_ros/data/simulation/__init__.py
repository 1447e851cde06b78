"""Ray-cast rooms with exact geometry. The world's z is up, and the floor is at z = 0."""
