// Writes the file for --labels.

const FORMULA_PATTERN = /^(?!-\d+(\.\d+)?$)[=+\-@\t\r]/; // as in csv_files.py
const NO_LABEL_TEXT = "unknown";

function formatCsvField(text) {
  const field = text.replace(/[\r\n]+/g, " ").replace(FORMULA_PATTERN, "'$&");
  return /[",;\t|]/.test(field) ? `"${field.replaceAll('"', '""')}"` : field;
}

// The file repeats the corrections that are already applied, because `havana annotate` starts from the input's labels.
function formatLabelsCsv(newLabels) {
  const { positions, categories } = lists.corrected;
  const labelTexts = new Map(report.classes.map(({ name, label_text }) => [name, label_text]));
  const labels = new Map([
    ...positions.map((venue, index) => [venue, categories[index] || NO_LABEL_TEXT]),
    ...newLabels.map(([venue, category]) => [venue, labelTexts.get(category) ?? category]),
  ]);
  const rows = [...labels].map(([venue, category]) => {
    // With the apostrophe, --labels can tell the venue 7 from 007.
    const id = (report.has_reformattable_ids && /^[\d.+-]/.test(venues.ids[venue]) ? "'" : "") + venues.ids[venue];
    return [id, category, venues.names[venue] ?? ""];
  });
  const lines = [["venue_id", "category", "name"], ...rows].map((fields) => fields.map(formatCsvField).join(","));
  return `\ufeff${lines.join("\r\n")}\r\n`; // Excel needs the byte order mark to read UTF-8
}

// Returns the file's name. It has the time, so that the browser keeps it instead of numbering a second download.
function downloadLabels(newLabels) {
  const fileName = `labels-${new Date().toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}.csv`;
  const href = URL.createObjectURL(new Blob([formatLabelsCsv(newLabels)], { type: "text/csv" }));
  createElement("a", { href, download: fileName }).click();
  return fileName;
}
