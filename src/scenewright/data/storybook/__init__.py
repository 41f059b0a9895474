"""The procedural data set of illustrations that the default model is trained on."""
