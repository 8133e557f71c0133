"""`python -m sparsebandits`."""

from sparsebandits.cli.main import main

if __name__ == "__main__":
    main()
