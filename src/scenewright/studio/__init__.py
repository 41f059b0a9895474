"""The web apps: the studio, and the voting page of a preference study."""
