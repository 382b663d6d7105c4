"""Training with no or few labels, from a base model and descriptions of the classes. See docs/few-labels.md."""
