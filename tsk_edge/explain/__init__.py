"""What a model has learnt, why it answers as it does, and how well. All of it works without torch."""
