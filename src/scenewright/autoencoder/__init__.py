"""The residual autoencoder of Homemade DALL·E (Pal and West): networks, pipeline, data, training and metrics."""
