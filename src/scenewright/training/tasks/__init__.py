"""The batches, loss and preview of each training stage."""
