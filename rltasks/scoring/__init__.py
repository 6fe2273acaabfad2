"""Finding the answer in a completion, and comparing it with a reference. No answer is ever run as Python."""
