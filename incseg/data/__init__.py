"""Reading data sets: their layouts, class tables, images and labels."""
