"""The checked problem that every search takes."""
