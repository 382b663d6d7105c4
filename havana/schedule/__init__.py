"""Scheduled runs: the quality gate, retraining, changes and retention. See docs/schedules.md."""
