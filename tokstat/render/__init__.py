"""Renders results as tables, files, plots and the report's page."""
