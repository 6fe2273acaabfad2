"""Running a transformers model so that each distinct prompt is computed once. It knows nothing of TRL.

The model's own layers run on a packed row of tokens. Only attention and recurrent layers need to know which token
follows which. So `hooks` hands just those to a *layout*, and only in the calls that bring one: `Packing` is the layout
for an update or a prefill, and `Cache` the one for decoding.
"""
