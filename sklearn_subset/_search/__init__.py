"""The searches. Each turns a problem and a goal into a path of models."""
