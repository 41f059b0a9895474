"""Inference engines, which compute the logits of a few positions with a KV cache."""
