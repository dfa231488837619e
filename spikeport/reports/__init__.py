"""Results for people: terminal text, tables, figures and the HTML page."""
