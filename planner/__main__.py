"""`python -m xeplan.planner` is the `xeplan` command."""

from xeplan.planner.cli import main

if __name__ == "__main__":
    main()
