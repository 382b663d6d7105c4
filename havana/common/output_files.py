"""The names of the files in a directory of predictions."""

FORMAT_VERSION = 1
MANIFEST = ".predictions.json"
CSV = "predictions.csv"
PARQUET = "predictions.parquet"
GEOMETRY_COLUMN = "geometry"  # of PARQUET
METRICS = "metrics.json"
REPORT = "report.html"
SUSPECTS = "suspect_labels.csv"
LABEL_NEXT = "label_next.csv"
ATTRIBUTIONS = "attributions.parquet"  # for `havana explain`
FILES = (CSV, PARQUET, METRICS, REPORT, SUSPECTS, LABEL_NEXT, ATTRIBUTIONS)
PRIVATE_REVIEW = "private_review.html"  # of `havana review`
REPORT_MARKER = '<meta name="generator" content="HAVANA">'
CHANGES, CHANGES_MANIFEST = "changes.csv", ".changes.json"  # of a published run
MODEL_MANIFEST = "model.json"  # in the directory of the model
