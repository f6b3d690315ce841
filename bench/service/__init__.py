"""One function for each use case, called by the commands, the pages and `import sizeup`.

Nothing here prints or draws.
"""
