"""Size-limited reads, atomic writes, and the file formats that every layer uses."""
