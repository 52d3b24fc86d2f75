"""Reading and coding input, grouping it into terms, and reducing its rows."""
