"""One layer per file. The attribute names of parameters and submodules are keys in stored models.

The layers of havana-plus compute several ensemble members at once. After `stack_networks` their parameters have a
leading member dimension, and without it they are a stack of one.
"""
