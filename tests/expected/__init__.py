"""Results from R and from 80-digit arithmetic, and the scripts that make them."""
