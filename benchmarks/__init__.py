"""incseg beside the code that people use now. See docs/speed.md."""
