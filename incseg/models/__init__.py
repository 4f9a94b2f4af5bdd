"""Networks: encoder → decoder → neck → growing classifier."""
