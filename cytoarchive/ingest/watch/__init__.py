"""Take in the files and sheets that appear in a watched folder."""
