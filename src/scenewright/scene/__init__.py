"""Classes, scenes and their files. Nothing here imports torch."""
