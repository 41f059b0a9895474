"""The `photo` model: ControlAR's published weights, in our transformer, tokenizer and sampler."""
