"""Extensions of Make-A-Scene for a closed set of characters and objects."""
