"""Self-contained HTML pages. Python builds their data, and the scripts in `web/` display it."""
