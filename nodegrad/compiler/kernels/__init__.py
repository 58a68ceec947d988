"""A trace as something to call: for each row, summed over rows, or as steps of descent."""
