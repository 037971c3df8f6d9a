"""One module for each kind of finding, each a script that stands alone.

A module's docstring has four paragraphs: title, symptom, why torch does it, and the remedy. It
defines `broken()` and `fixed()`. If the fault lies in the training loop, it also defines
`loop(loader)`, or `broken_loop` and `fixed_loop`.
"""
