"""Results as text, HTML, tables for papers and plots. Nothing here changes a result."""
