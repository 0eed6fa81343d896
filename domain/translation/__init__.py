"""Translation, which takes the structure from the source and only the words from the model.

A format turns its source into tokens and back. Passages of those go to the model, with a numbered
tag in place of all that is not words. An answer counts only if it has the same tags, nested alike.
"""
