"""Illustrate a story (section 4.10), and typeset it as a book."""
