"""SQLite tables, migrations and queries. Not a public API: use the workbench package."""
