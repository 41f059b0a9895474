"""Scene features added by position, an extension of the paper."""
