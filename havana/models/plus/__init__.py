"""havana-plus, the default model. See docs/model.md."""
