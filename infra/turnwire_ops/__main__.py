"""`python -m turnwire_ops` is the `turnwire` command."""

from turnwire_ops.cli import main

main()
