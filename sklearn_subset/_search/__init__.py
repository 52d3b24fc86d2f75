"""The searches. They take a design and return fits, and know nothing of scikit-learn."""
