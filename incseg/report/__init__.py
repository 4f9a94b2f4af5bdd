"""Showing results: tables, overlays, plots and the HTML page."""
