"""Using a trained model: predictions, explanations and export."""
