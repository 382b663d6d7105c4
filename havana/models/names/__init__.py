"""The name model of havana-plus, and its fusion with the network. See docs/names.md."""
