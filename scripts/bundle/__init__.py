"""Packs a build against pip's PyTorch as a wheel and as an archive. scripts/package runs it.

Both hold the same tree, which pip installs under its prefix:

    bin/                          cleave and the daemons. cleave-worker is a launcher, in Python
    libexec/cleave/cleave-worker  the worker itself, which the launcher gives PyTorch's libraries
    libexec/cleave/lib/           every other library, except glibc's
    share/cleave/                 examples and licences

Not lib/cleave, since `pip install --target` drops a folder called lib.
"""
