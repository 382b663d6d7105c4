"""The HTML report, and the explanation of one venue's prediction. See docs/report.md."""
