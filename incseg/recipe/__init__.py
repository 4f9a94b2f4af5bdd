"""Recipes: what one says, the commands it stands for, and which of them are done."""
