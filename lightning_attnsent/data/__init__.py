"""From a source to batches: reading, splitting, tokenizing and batching."""
