"""The summary at the top of the report's page."""
