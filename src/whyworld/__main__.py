"""`python -m whyworld` is the `whyworld` command."""

from whyworld.cli import main

main()
