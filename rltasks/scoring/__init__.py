"""Reading an answer from a completion, and comparing answers. All of it takes time linear in the text."""
