"""Reading and writing scenes, label maps, category lists and palettes."""
