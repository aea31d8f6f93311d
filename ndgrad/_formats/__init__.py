"""File formats. Inner code raises plain errors, and `files` names the file."""
