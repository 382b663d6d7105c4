"""The Python API, which `havana` exports. Each function calls its command's module. See docs/python.md."""
