"""Running a transformers model so that each distinct prompt is computed once. It knows nothing of TRL.

The model's own layers run on a packed row of tokens. Only attention needs to know which token follows which, so only
attention is replaced, and only in the calls that bring an attention of their own.
"""
