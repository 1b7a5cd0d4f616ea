"""Run reports, and write them as HTML, CSV or XLSX."""
