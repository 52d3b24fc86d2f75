"""From what users pass in to a design whose rows have been reduced."""
