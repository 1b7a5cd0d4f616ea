"""Keep all derived data current.

1. A command says what the user changes, as an `Edit`.
2. `inputs` gives a digest of what each derived item should now be made from.
3. `plan` compares those with the recorded digests, which tells what is stale.
4. `sample` builds the stale items, and `update` commits them with the edit in one transaction.
"""
